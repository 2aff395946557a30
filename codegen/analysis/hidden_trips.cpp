#include "analysis/hidden_trips.h"

#include "analysis/uses.h"

namespace tilejit::codegen {
namespace {

/// x + factor * y, unless sums of such could overflow 64 bits.
std::optional<LinearForm> plus_times(LinearForm x, const LinearForm& y, int64_t factor) {
  constexpr int64_t largest_factor = 1 << 20;
  if (std::abs(factor) > largest_factor) return std::nullopt;
  for (const auto& [term, own] : y.terms) x.terms.emplace_back(term, own * factor);
  x.slope += y.slope * factor;
  x.bounds.least += factor * (factor < 0 ? y.bounds.greatest : y.bounds.least);
  x.bounds.greatest += factor * (factor < 0 ? y.bounds.least : y.bounds.greatest);
  const bool is_small =
      std::abs(x.slope) <= largest_factor && x.bounds.least >= INT32_MIN &&
      x.bounds.greatest <= INT32_MAX &&
      llvm::all_of(x.terms, [](auto term) { return std::abs(term.second) <= largest_factor; });
  return is_small ? std::optional(std::move(x)) : std::nullopt;
}

/// It is right modulo 2^32 for an i32. What must not wrap for that is added to `narrow`.
std::optional<LinearForm> linear_form(Value* x, const Block& body,
                                      llvm::SmallVectorImpl<LinearForm>& narrow, int depth = 8) {
  using enum Opcode;
  if (x == body.arguments.back()) return LinearForm{.slope = 1};
  if (x->type.dtype != i32 && x->type.dtype != i64) return std::nullopt;
  if (const auto n = x->constant(); n && ir::fits(*n, i64, i32))
    return LinearForm{.bounds = {int64_t(*n), int64_t(*n)}};
  if (x->type.is_scalar() && !body.contains(x->block())) {
    const LinearForm term = {{{x, 1}}};
    if (x->type.dtype == i64) narrow.push_back(term);
    return term;
  }
  const Op* op = x->def;
  if (!op || depth == 0) return std::nullopt;
  const auto operand = [&](int i) { return linear_form(op->operands[i], body, narrow, depth - 1); };
  if (op->opcode == iota) {
    const std::optional<Bounds> bounds = bounds_of_iota(*op);
    return bounds && std::max(-bounds->least, bounds->greatest) <= INT32_MAX
               ? std::optional(LinearForm{.bounds = *bounds})
               : std::nullopt;
  }
  if (keeps_elements(*op) || op->opcode == assume_div_by) return operand(0);
  if (!llvm::is_contained(ArrayRef<Opcode>({cast, add, sub, mul}), op->opcode)) return std::nullopt;
  std::optional<LinearForm> left = operand(0);
  if (left && op->opcode == cast) narrow.push_back(*left);
  if (!left || op->opcode == cast) return left;
  const std::optional<LinearForm> right = operand(1);
  if (!right) return std::nullopt;
  if (op->opcode != mul) return plus_times(*left, *right, op->opcode == add ? 1 : -1);
  if (op->operands[0]->constant() && left->terms.empty())
    return plus_times({}, *right, left->bounds.least);
  return op->operands[1]->constant() && right->terms.empty()
             ? plus_times({}, *left, right->bounds.least)
             : std::nullopt;
}

std::optional<IndexTest> index_test(const Op& op, const Block& body) {
  if ((op.opcode != Opcode::lt && op.opcode != Opcode::le) ||
      !ir::is_signed(op.operands[0]->type.dtype))
    return std::nullopt;
  IndexTest test{&op};
  const std::optional<LinearForm> left = linear_form(op.operands[0], body, test.narrow),
                                  right = left ? linear_form(op.operands[1], body, test.narrow)
                                               : std::nullopt;
  if (!right || left->slope == right->slope) return std::nullopt;
  test.narrow.append({*left, *right});
  test.late = right->slope > left->slope;
  const auto gap = plus_times(test.late ? *right : *left, test.late ? *left : *right, -1);
  if (!gap) return std::nullopt;
  test.gap = *gap;
  if (test.late == (op.opcode == Opcode::le)) ++test.gap.bounds.least, ++test.gap.bounds.greatest;
  return test;
}

/// The scalar at which `range(start, stop)` starts, or null.
Value* start_of(const Op& loop, const Uses& uses) {
  for (const Value* x = loop.body().arguments.back(); uses.is_single(x);) {
    const Uses::Use use = uses.of(x).front();
    if (use.is_yield || use.op->kind() != OpKind::elementwise) break;
    if (use.op->opcode == Opcode::add) return use.op->operands[1 - use.position];
    x = use.op->result();
  }
  return nullptr;
}

using Origins = DenseSet<const Value*>;

/// What a scalar is computed from, but for sizes: a mask at a tensor's edge hides no whole trip.
Origins origins_of(const Function& function, Values pending) {
  Origins seen, found;
  while (!pending.empty()) {
    const Value* x = pending.pop_back_val();
    if (!x || !seen.insert(x).second || x->constant()) continue;
    const ir::Input* input = x->def ? nullptr : function.input_of(x);
    if (x->def && x->def->kind() == OpKind::elementwise)
      pending.append(x->def->operands);
    else if (!input || input->kind == ir::Input::Kind::scalar)
      found.insert(x);
  }
  return found;
}

Values terms_of(const IndexTest& test) {
  return llvm::to_vector<4>(llvm::make_first_range(test.gap.terms));
}

class Finder {
public:
  Finder(const Function& function, const Facts& facts, bool fast_math)
      : function_(function), uses_(function), memory_(function, facts), fast_math_(fast_math) {
    for (int axis = 0; axis < 3; ++axis)
      varying_[axis] = uses_.dependents(block_ids_along(*function.body, axis));
  }

  void add_loop(const Op& loop, ArrayRef<IndexTest> tests) {
    for (const bool are_last : {false, true}) {
      // A range that is made from all that a test is made from has been fitted to it.
      const Origins fitted =
          origins_of(function_, {are_last ? loop.control() : start_of(loop, uses_)});
      SmallVector<IndexTest, 1> loose;
      for (const IndexTest& test : tests)
        if (llvm::any_of(origins_of(function_, terms_of(test)),
                         [&](const Value* x) { return !fitted.contains(x); }))
          loose.push_back(test);
      bool is_free = false;
      for (const IndexTest& test : loose) is_free |= add(loop, are_last, {test});
      if (!is_free && loose.size() > 1) add(loop, are_last, loose);
    }
  }

  std::vector<HiddenTrips> found;

private:
  /// Whether the trips can be left out, whatever the tensors hold.
  bool add(const Op& loop, bool are_last, SmallVector<IndexTest, 1> tests) {
    SmallVector<std::pair<const Op*, bool>> settled;
    Values inputs;
    for (const IndexTest& test : tests) {
      settled.emplace_back(test.op, test.late == are_last);
      inputs.append(terms_of(test));
    }
    std::optional<Premises> premises = idle_after_one(loop, settled, fast_math_);
    if (premises && !llvm::all_of(premises->small, [&](const Op* op) {
          const MemoryOp load(*op);
          return memory_.is_read_only(load) &&
                 memory_.facts.arguments[load.view().argument()].kind ==
                     detail::Parameter::Kind::view;
        }))
      premises.reset();
    if (premises) inputs.append(premises->positive.begin(), premises->positive.end());
    HiddenTrips& trips =
        found.emplace_back(HiddenTrips{&loop, are_last, std::move(tests), premises});
    for (int axis = 0; axis < 3; ++axis)
      if (llvm::any_of(inputs, [&](const Value* x) { return varying_[axis].contains(x); }))
        trips.axes |= 1 << axis;
    return premises && premises->small.empty();
  }

  const Function& function_;
  const Uses uses_;
  const MemoryAnalysis memory_;
  bool fast_math_;
  std::array<DenseSet<const Value*>, 3> varying_;
};

} // namespace

uint64_t HiddenTrips::small_arguments() const {
  uint64_t arguments = 0;
  for (const Op* load : premises->small)
    arguments |= uint64_t{1} << MemoryOp(*load).view().argument();
  return arguments;
}

std::vector<HiddenTrips> hidden_trips(const Function& function, const Facts& facts,
                                      bool fast_math) {
  // Each costs a few walks of the loop.
  constexpr size_t most_tests = 8;
  std::optional<Finder> finder;
  ir::walk(*function.body, [&](const Op& loop) {
    if (loop.opcode != Opcode::for_loop || !ir::contains_op(loop.body(), Opcode::mma)) return;
    SmallVector<IndexTest> tests;
    ir::walk(loop.body(), [&](const Op& op) {
      if (tests.size() == most_tests || op.enclosing_loop() != &loop) return;
      if (std::optional<IndexTest> test = index_test(op, loop.body()))
        tests.push_back(std::move(*test));
    });
    if (tests.empty()) return;
    if (!finder) finder.emplace(function, facts, fast_math);
    finder->add_loop(loop, tests);
  });
  return finder ? std::move(finder->found) : std::vector<HiddenTrips>();
}

} // namespace tilejit::codegen
