// What is known about integer values: what divides them, and along which index bits they change.
#pragma once

#include "common.h"

namespace tilejit::codegen {

class IntegerFacts {
public:
  explicit IntegerFacts(const Function& function);

  static constexpr int64_t max_divisor = int64_t{1} << 30;
  /// A power of two that divides every element; for a pointer, its address.
  int64_t divisor(const Value* value) const;
  /// The index bits along which a tile's elements may differ.
  uint32_t varying(const Value* value) const;

private:
  int64_t result_divisor(const Op& op) const;
  uint32_t result_varying(const Op& op) const;

  DenseMap<const Value*, int64_t> divisors_;
  DenseMap<const Value*, uint32_t> varying_;
};

/// The least and greatest element of an integer value, where it is plain that they are small.
struct Bounds {
  int64_t least, greatest;
};
std::optional<Bounds> bounds_of(const Value* value, int depth = 8);
/// Those of the live elements.
std::optional<Bounds> bounds_of_iota(const Op& op);
/// Whether the result's live elements are just those of the operand, in other places.
bool keeps_elements(const Op& op);

/// Without a constant factor: the count of tiles behind an index that counts elements.
Value* unscaled(Value* index);

/// A division by what is no constant, which takes dozens of instructions.
bool is_long_division(const Op& op);

/// 1 if the scalar `value` never falls as `variable` grows, -1 if it never rises, and 0 if it does
/// not change. A guess, which takes unknown divisors to be positive.
std::optional<int> trend(const Value* value, function_ref<bool(const Value*)> is_variable,
                         int depth = 16);

/// How much the scalar `value` grows when `variable` grows by one, if that is a known constant.
std::optional<int64_t> slope(const Value* value, function_ref<bool(const Value*)> is_variable,
                             function_ref<bool(const Value*)> is_fixed = {});

} // namespace tilejit::codegen
