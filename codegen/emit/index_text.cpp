#include "emit/index_text.h"

#include <llvm/ADT/StringExtras.h>

#include <map>

namespace tilejit::codegen {
namespace {

std::string masked(StringRef variable, uint32_t mask, int bits) {
  return mask == low_bits(bits) ? variable.str() : fmt::format("({} & {})", variable.str(), mask);
}

std::string shifted(const std::string& term, int left) {
  return left == 0 ? term : fmt::format("({} {} {})", term, left > 0 ? "<<" : ">>", std::abs(left));
}

std::string as_term(ArrayRef<std::string> terms, StringRef operation) {
  const std::string text = joined(terms, operation);
  return terms.size() > 1 ? "(" + text + ")" : text;
}

} // namespace

std::string index_text(const LinearMap& map, StringRef variable) {
  std::map<int, uint32_t> inputs_by_shift;
  uint32_t reached = 0;
  bool overlaps = false;
  for (int i = 0; i < map.bits(); ++i) {
    overlaps |= (reached & map.images[i]) != 0;
    reached |= map.images[i];
    for (uint32_t rest = map.images[i]; rest; rest &= rest - 1)
      inputs_by_shift[std::countr_zero(rest) - i] |= bit(i);
  }
  SmallVector<std::string> terms;
  for (auto [shift, mask] : inputs_by_shift) {
    if (shift < 0) mask |= low_bits(-shift); // those fall off anyway
    terms.push_back(shifted(masked(variable, mask, map.bits()), shift));
  }
  return as_term(terms, overlaps ? " ^ " : " + ");
}

std::string weighted_text(ArrayRef<int64_t> weights, StringRef variable) {
  SmallVector<std::string> terms;
  const int bits = count_of(weights);
  for (int first = 0, length = 1; first < bits; first += length, length = 1) {
    if (weights[first] == 0) continue;
    while (first + length < bits && weights[first + length] == weights[first] << length) ++length;
    const std::string field =
        masked(shifted(variable.str(), -first), low_bits(length), bits - first);
    terms.push_back(weights[first] == 1 ? field : fmt::format("{} * {}", field, weights[first]));
  }
  return as_term(terms, " + ");
}

std::string live_text(const Type& type, ArrayRef<std::pair<LinearMap, StringRef>> places) {
  SmallVector<std::string> tests;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const LinearMap along = LinearMap::dropping(type.bits(), ~type.axis_mask(axis));
    SmallVector<std::string> terms;
    uint32_t reach = 0;
    for (const auto& [map, variable] : places) {
      reach |= map.then(along).reach();
      terms.push_back(index_text(map.then(along), variable));
    }
    if (reach >= type.shape[axis])
      tests.push_back(fmt::format("({} < {})", joined(terms), type.shape[axis]));
  }
  return joined(tests, " & ", "true");
}

std::string joined(ArrayRef<std::string> terms, StringRef operation, StringRef neutral) {
  SmallVector<StringRef> kept;
  for (const std::string& term : terms)
    if (term != neutral) kept.push_back(term);
  return kept.empty() ? neutral.str() : llvm::join(kept, operation);
}

} // namespace tilejit::codegen
