#include "list.h"

#include "arguments.h"

namespace tilejit {
namespace {

using codegen::ArgumentFacts;
using detail::Access;

void check_tensors(ArrayRef<Tensor> tensors, Location at) {
  if (tensors.empty()) fail(at, "a TensorList needs at least one tensor");
  const auto kind = [](const Tensor& x) {
    return fmt::format("{} of rank {} on {}", x.dtype(), x.rank(), x.device().name());
  };
  const Tensor& first = tensors[0];
  for (const Tensor& x : tensors) {
    runtime::check_has_memory(x, at);
    if (x.dtype() != first.dtype() || x.rank() != first.rank() || x.device() != first.device())
      fail(at, "the tensors of a list must be alike, but the first is {}, and number {} is {}",
           kind(first), &x - &first, kind(x));
    // An index outside the list gives extents of 0, so there must be an axis.
    if (x.rank() == 0) fail(at, "the tensors of a list need an axis; see Tensor::reshape");
  }
}

Tensor table_of(ArrayRef<Tensor> tensors, Location at) {
  const auto address = [](const Tensor& x) { return reinterpret_cast<std::intptr_t>(x.data()); };
  Shape words;
  for (const Tensor& x : tensors) {
    words.push_back((address(x) - address(tensors[0])) / size_of(x.dtype()));
    words.insert(words.end(), x.shape().begin(), x.shape().end());
    for (int axis = 0; axis < x.rank(); ++axis) words.push_back(runtime::stride_of(x, axis));
  }
  return Tensor::from_host(tensors[0].device(), words, {std::ssize(words)}, i64, at);
}

ArgumentFacts common_facts(ArrayRef<Tensor> tensors, bool hints) {
  const KernelOptions options{.hints = hints};
  ArgumentFacts all = runtime::facts_of(tensors[0], options);
  for (const Tensor& tensor : tensors) {
    const ArgumentFacts own = runtime::facts_of(tensor, options);
    all.alignment = std::min(all.alignment, own.alignment);
    all.extent_type = std::max(all.extent_type, own.extent_type);
    all.stride_type = std::max(all.stride_type, own.stride_type);
    all.flags |= own.flags;
    for (int axis = 0; axis < own.rank; ++axis) {
      all.extent_divisor[axis] = std::min(all.extent_divisor[axis], own.extent_divisor[axis]);
      if (std::uint8_t& divisor = all.stride_divisor[axis]; divisor != own.stride_divisor[axis])
        divisor = std::max<std::uint8_t>(std::min(divisor, own.stride_divisor[axis]), 1);
    }
  }
  all.kind = detail::Parameter::Kind::list;
  all.flags &= ~ArgumentFacts::fits_tensor_map;
  return all;
}

std::vector<runtime::Addresses> spans_of(ArrayRef<Tensor> tensors) {
  std::vector<runtime::Addresses> each, merged;
  for (const Tensor& tensor : tensors)
    if (tensor.size() > 0) each.push_back(runtime::addresses_of(tensor));
  llvm::sort(each, [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const runtime::Addresses& span : each)
    if (merged.empty() || merged.back().end < span.first)
      merged.push_back(span);
    else
      merged.back().end = std::max(merged.back().end, span.end);
  return merged;
}

} // namespace

TensorList::TensorList(std::vector<Tensor> tensors, Location at) {
  check_tensors(tensors, at);
  detail::List list{{},
                    table_of(tensors, at),
                    {common_facts(tensors, false), common_facts(tensors, true)},
                    spans_of(tensors),
                    llvm::any_of(tensors, Access::is_read_only)};
  list.tensors = std::move(tensors);
  list_ = {std::make_shared<const detail::List>(std::move(list))};
}

const std::vector<Tensor>& TensorList::tensors() const { return list_->tensors; }

} // namespace tilejit
