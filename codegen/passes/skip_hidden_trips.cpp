// Narrows a loop's range to the trips that a mask does not hide whole:
//
//     for j < n:  ... where(j * 64 + column <= i * 128 + row, s, -inf) ...
//     for j < min(n, 2 * i + 3):  ...
//
// One hidden trip stays at either end, and does what all would to an infinity or a NaN.
#include "analysis/hidden_trips.h"
#include "passes/passes.h"

#include <llvm/ADT/MapVector.h>

namespace tilejit::codegen {
namespace {

/// Works in 64 bits, where nothing wraps.
class Narrower {
public:
  Narrower(Builder& b, const Op& loop)
      : b_(b), count_(b.cast(loop.control(), i64)), first_(b.integer(i64, 0)), end_(count_) {}

  /// `may_skip` is a further condition, or null.
  void leave_out(const HiddenTrips& hidden, Value* may_skip) {
    Value* holds = both(is_positive(b_, count_), stays_narrow({.slope = 1}));
    if (may_skip) holds = both(holds, may_skip);
    for (Value* scale : hidden.premises->positive) {
      const auto number = [&](double x) {
        return b_.constant(scale->type.dtype, ir::from_double(x, scale->type.dtype));
      };
      // A subnormal one may be flushed.
      holds = both(holds, both(b_.binary(Opcode::le, number(0x1p-126), scale),
                               b_.binary(Opcode::lt, scale, number(INFINITY))));
    }
    const Opcode wider = hidden.are_last ? Opcode::max : Opcode::min;
    Value* kept = nullptr;
    for (const IndexTest& test : hidden.tests) {
      for (const LinearForm& form : test.narrow) holds = both(holds, stays_narrow(form));
      const Bounds& gap = test.gap.bounds;
      // The last trip on which the gap of some element, or of all, is not yet positive.
      Value* trip = b_.with_number(
          Opcode::floordiv,
          b_.binary(Opcode::sub, b_.integer(i64, hidden.are_last ? -gap.least : -gap.greatest),
                    sum_of_terms(test.gap)),
          test.gap.slope);
      kept = kept ? b_.binary(wider, kept, trip) : trip;
    }
    if (hidden.are_last)
      end_ = b_.select(holds, b_.binary(Opcode::min, end_, b_.with_number(Opcode::add, kept, 2)),
                       end_);
    else
      first_ = b_.select(holds, b_.binary(Opcode::max, first_, kept), first_);
    (hidden.are_last ? ends_early_ : starts_late_) = true;
  }

  void apply(Op& loop) {
    const DType dtype = loop.control()->type.dtype;
    if (starts_late_)
      first_ = b_.select(is_positive(b_, count_),
                         b_.binary(Opcode::min, first_, b_.with_number(Opcode::sub, count_, 1)),
                         b_.integer(i64, 0));
    if (ends_early_)
      end_ = b_.binary(Opcode::min, count_,
                       b_.binary(Opcode::max, end_, b_.with_number(Opcode::add, first_, 1)));
    loop.operands.back() = b_.cast(b_.binary(Opcode::sub, end_, first_), dtype);
    if (starts_late_) start_counting_at(b_.function, loop, b_.cast(first_, dtype));
  }

private:
  Value* both(Value* x, Value* y) { return b_.binary(Opcode::bit_and, x, y); }

  Value* sum_of_terms(const LinearForm& form) {
    Value* sum = b_.integer(i64, 0);
    for (const auto& [term, factor] : form.terms)
      sum = b_.binary(Opcode::add, sum, b_.with_number(Opcode::mul, b_.cast(term, i64), factor));
    return sum;
  }

  Value* stays_narrow(const LinearForm& form) {
    Value *start = sum_of_terms(form),
          *end = b_.binary(Opcode::add, start, b_.with_number(Opcode::mul, count_, form.slope));
    if (form.slope < 0) std::swap(start, end);
    return both(b_.binary(Opcode::le, b_.integer(i64, INT32_MIN - form.bounds.least), start),
                b_.with_number(Opcode::le, end, INT32_MAX - form.bounds.greatest));
  }

  Builder& b_;
  Value *count_, *first_, *end_;
  bool starts_late_ = false, ends_early_ = false;
};

/// Whether the launch's scan found nothing amiss.
Value* scan_passed(Builder& b, int flag) {
  Value *zero = b.integer(i32, 0), *one = b.integer(i32, 1),
        *view = b.value(Opcode::make_tensor_view, {i32, {-1}, Type::Kind::tensor_view},
                        {b.function.find_input(ir::Input::Kind::pointer, flag, 0), one, one},
                        ir::Parameter{flag});
  return b.binary(
      Opcode::eq,
      b.value(Opcode::tile_load, {i32}, {b.partition(view, {}, {{}, {1}}), zero}, ir::Literal{0}),
      zero);
}

} // namespace

void skip_hidden_trips(Function& function, const Request& request, Remarks& remarks) {
  const std::vector<HiddenTrips> found =
      hidden_trips(function, request.facts, request.options.fast_math);
  DenseMap<const Op*, SmallVector<const HiddenTrips*, 2>> skipped;
  llvm::MapVector<const Op*, const HiddenTrips*> kept;
  for (const HiddenTrips& hidden : found) {
    // The two blocks of a cluster must make the same trips.
    const int paired = request.tiling.paired_axis;
    if (hidden.premises && !(hidden.small_arguments() & ~request.scan.arguments) &&
        (paired < 0 || !(hidden.axes >> paired & 1)))
      skipped[hidden.loop].push_back(&hidden);
    else if (hidden.premises)
      kept[hidden.loop] = &hidden;
    else if (hidden.are_last)
      kept.insert({hidden.loop, &hidden});
  }
  for (const auto& [loop, hidden] : kept)
    if (!skipped.count(loop))
      remarks.add("the loop at {} also makes any trips that the comparison at {} hides whole, "
                  "since {}; narrow its range to leave them out",
                  location_text(loop->at), location_text(hidden->tests[0].op->at),
                  hidden->premises && !hidden->premises->small.empty()
                      ? fmt::format("an infinity from the load at {} would count even there",
                                    location_text(hidden->premises->small[0]->at))
                      : "they may change the result");
  if (skipped.empty()) return;

  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    if (!skipped.count(&loop)) return;
    Narrower narrower(b, loop);
    for (const HiddenTrips* hidden : skipped[&loop]) {
      const bool is_scanned = hidden->small_arguments();
      narrower.leave_out(*hidden, is_scanned ? scan_passed(b, request.scan.flag) : nullptr);
      remarks.add("the loop at {} leaves out the trips that the comparison at {} hides whole{}",
                  location_text(loop.at), location_text(hidden->tests[0].op->at),
                  is_scanned ? ", if a scan finds the operands finite" : "");
    }
    narrower.apply(loop);
  });
  ir::follow_replacements(function);
  simplify(function);
}

} // namespace tilejit::codegen
