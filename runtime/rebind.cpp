// Pointing a Call at other tensors.
#include "arguments.h"
#include "chain.h"

namespace tilejit {
namespace {

using detail::Access;
using runtime::addresses_of;
using Pair = std::pair<const Tensor&, const Tensor&>;

std::string form_text(const Tensor& tensor) {
  return fmt::format("{} of shape {} with strides {}, on {}", tensor.dtype(),
                     shape_text(tensor.shape()), shape_text(tensor.strides()),
                     tensor.device().name());
}

/// Whether every byte of `part` is surely one of `whole`'s.
bool is_view_of(const Tensor& part, const Tensor& whole) {
  const runtime::Addresses span = addresses_of(whole);
  const bool has_gaps = span.end - span.first != size_t(whole.size()) * size_of(whole.dtype());
  return has_gaps ? runtime::are_one_view(part, whole) : span.contains(addresses_of(part));
}

/// The first pair that replaces `tensor`, or null.
const Pair* pair_for(const Tensor& tensor, ArrayRef<Pair> pairs) {
  const Pair* pair =
      llvm::find_if(pairs, [&](const Pair& p) { return is_view_of(tensor, p.first); });
  return pair == pairs.end() || tensor.size() == 0 ? nullptr : pair;
}

template <class Steps, class Visit> void for_each_tensor(Steps&& steps, Visit visit) {
  for (auto& step : steps)
    for (auto& held : step.arguments)
      if (auto* tensor = std::get_if<Tensor>(&held)) visit(*tensor);
}

/// Ready kernels checked their tensors for overlap when the call was made, so none may be new.
void check_pair(const Pair& pair, ArrayRef<Pair> pairs, const detail::Chain::Steps& steps,
                Location at) {
  const Tensor &from = pair.first, &to = pair.second;
  const auto number = &pair - pairs.data();
  runtime::check_has_memory(from, at);
  runtime::check_has_memory(to, at);
  if (!runtime::have_one_form(from, to) || from.device() != to.device())
    fail(at, "in pair {} the old tensor is {}, but the new one is {}; make a new call", number,
         form_text(from), form_text(to));
  bool is_found = from.size() == 0;
  for_each_tensor(steps, [&](const Tensor& tensor) {
    const Pair* its_pair = pair_for(tensor, pairs);
    is_found |= its_pair == &pair;
    const Tensor &before = its_pair ? its_pair->first : tensor,
                 &after = its_pair ? its_pair->second : tensor;
    if (runtime::may_overlap(to, after) && !runtime::may_overlap(from, before))
      fail(at,
           "the new tensor of pair {} overlaps another of the call's, and the old one did not; "
           "make a new call",
           number);
  });
  if (!is_found)
    fail(at, "the old tensor of pair {} is not in this call, or was replaced before", number);
}

} // namespace

void Call::rebind(std::initializer_list<Pair> list, Location at) {
  const ArrayRef<Pair> pairs(list.begin(), list.size());
  detail::Chain::Steps& steps = detail::Chain::edit(chain_);
  for (const Pair& pair : pairs) check_pair(pair, pairs, steps, at);
  // Each would bring the old tensors back.
  for (runtime::Step& step : steps) step.maker = nullptr;
  for_each_tensor(steps, [&](Tensor& tensor) {
    if (const Pair* pair = pair_for(tensor, pairs))
      Access::move_into(tensor, pair->second,
                        static_cast<std::byte*>(tensor.data()) -
                            static_cast<std::byte*>(pair->first.data()));
  });
}

} // namespace tilejit
