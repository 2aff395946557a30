// A thread scans each of its runs of neighbours in order. Going up the axis's other bits, later
// runs take in the totals of earlier ones. Each element gets what lies before its run once, at the
// end.
#include "emit/combining.h"

namespace tilejit::codegen {
namespace {

Names selected(const std::string& test, const Names& first, const Names& second) {
  Names names;
  for (auto [a, b] : llvm::zip(first, second))
    names.push_back(fmt::format("({} ? {} : {})", test, a, b));
  return names;
}

class ScanWriter {
public:
  ScanWriter(Emitter& out, const Op& op)
      : out_(out), op_(op), layout_(layout_of(op.result())), combine_(out, op),
        reverse_(op.get<ir::ScanAxis>().reverse),
        rest_(op.result()->type.axis_mask(op.get<ir::ScanAxis>().axis)) {
    for (; layout_.registers.reach() & rest_ & -rest_; rest_ &= rest_ - 1)
      along_.images.push_back(layout_.registers.inputs_reaching(rest_ & -rest_));
    for (int i = 0; i < layout_.registers.bits(); ++i)
      if (!(along_.reach() & bit(i))) starts_.images.push_back(bit(i));
  }

  void emit() {
    arrays_ = each(op_.results, [&](const Value* result) { return out_.declare(result); });
    for (auto [element, x] : llvm::zip(at(arrays_, "r"), op_.operands))
      out_.line("{} {} = {};", out_.loop(layout_.size()), element, out_.element(x));
    const std::string each_element = out_.loop(runs()) + " " + out_.loop(length(), 1, "p");
    if (length() > 1)
      out_.line("{} if (p) {}", each_element,
                combine_(element("(p - 1)"), element("p"), element("p")));
    if (!rest_) return;

    for (auto [last, x] : llvm::zip(element(std::to_string(length() - 1)), op_.operands)) {
      totals_.push_back(out_.array(x->type.dtype, runs(), last));
      before_.push_back(out_.array(x->type.dtype, runs(), last));
    }
    scan_lanes();
    for (; rest_; rest_ &= rest_ - 1) go_up(rest_ & -rest_);
    const std::string update = combine_(at(before_, "r"), element("p"), element("p"));
    if (merged_) return out_.line("{} if {} {}", each_element, is_later(threads_, merged_), update);
    out_.line("if {} {} {}", is_later(threads_, 0), each_element, update);
  }

private:
  int length() const { return 1 << along_.bits(); }
  int runs() const { return 1 << starts_.bits(); }

  /// Of run `r`, in the order of the scan.
  Names element(const std::string& place) const {
    const std::string from_start = reverse_ ? fmt::format("({} - {})", length() - 1, place) : place;
    return at(arrays_, joined({index_text(starts_, "r"), index_text(along_, from_start)}));
  }

  /// Not 0 unless the run is the first along these bits.
  std::string is_later(uint32_t in_thread, uint32_t in_run) const {
    const auto part = [&](const char* variable, uint32_t bits) {
      return bits ? fmt::format("({}{} & {})", reverse_ ? "~" : "", variable, bits) : "0";
    };
    return "(" + joined({part("tid", in_thread), part("r", in_run)}, " | ") + ")";
  }

  Names copied(const Names& values) const {
    Names names;
    for (auto [value, x] : llvm::zip(values, op_.operands))
      out_.line("{} {} = {};", x->type.dtype, names.emplace_back(out_.fresh()), value);
    return names;
  }

  /// Lanes differ in these tests, and a select costs less than a branch that diverges.
  void assign_if(const std::string& test, const Names& to, const Names& from) const {
    for (auto [variable, value] : llvm::zip(to, from))
      out_.line("{0} = {1} ? {2} : {0};", variable, test, value);
  }

  /// Where the next bits count neighbouring lanes, each takes one combination, as in a Kogge-Stone
  /// adder. That ends with two more shuffles, which a single bit would not repay.
  void scan_lanes() {
    uint32_t lanes = 0, after = rest_;
    for (; after; after &= after - 1) {
      const uint32_t lane = layout_.lanes().inputs_reaching(after & -after);
      if (!std::has_single_bit(lane) || (lanes && lane != 2 * std::bit_floor(lanes))) break;
      lanes |= lane;
    }
    if (std::popcount(lanes) < 2) return;
    const Names total = at(totals_, "r");
    const std::string back = reverse_ ? "tid + " : "tid - ";
    out_.block(fmt::format("UNROLL for (int apart = {}; apart < {}; apart *= 2) {}", lanes & -lanes,
                           lanes, out_.loop(runs())),
               [&] {
                 const Names sum = copied(total);
                 out_.line("{}", combine_(from_lane(total, back + "apart"), total, sum));
                 assign_if(is_later(lanes, 0) + " >= apart", total, sum);
               });
    const auto fetch = [&](const Names& to, const std::string& lane) {
      for (auto [variable, value] : llvm::zip(to, from_lane(total, lane)))
        out_.line("{} {} = {};", out_.loop(runs()), variable, value);
    };
    fetch(at(before_, "r"), back + std::to_string(lanes & -lanes));
    if (after) fetch(total, (reverse_ ? "tid & ~" : "tid | ") + std::to_string(lanes));
    rest_ = after, threads_ = lanes;
  }

  /// The later half takes in the total of the earlier half, and both get the total of the two.
  void go_up(uint32_t index_bit) {
    const uint32_t thread = layout_.threads.inputs_reaching(index_bit),
                   run = starts_.then(layout_.registers).inputs_reaching(index_bit);
    const LinearMap to_total = LinearMap::dropping(starts_.bits(), merged_);
    const int count = runs() >> std::popcount(merged_);
    Names others;
    for (auto [total, x] : llvm::zip(totals_, op_.operands))
      others.push_back(thread ? from_other_thread(out_, op_, x->type.dtype, total, count, thread)
                              : out_.array(x->type.dtype, count,
                                           fmt::format("{}[r ^ {}]", total, to_total(run))));
    const Names earlier = at(others, index_text(to_total, "r")), own = at(before_, "r");
    out_.block(out_.loop(runs()), [&] {
      const Names sum = copied(own);
      out_.line("{}", combine_(earlier, own, sum));
      assign_if(is_later(thread, run), own, selected(is_later(threads_, merged_), sum, earlier));
    });
    const Names next =
        at(totals_, index_text(LinearMap::dropping(log2_of(count), to_total(run)), "r"));
    out_.block(out_.loop(count), [&] {
      if (run) out_.line("if (r & {}) continue;", to_total(run));
      const std::string later = is_later(thread, to_total(run));
      const Names other = at(others, "r"), total = at(totals_, "r");
      out_.line("{}", combine_(selected(later, other, total), selected(later, total, other), next));
    });
    merged_ |= run, threads_ |= thread;
  }

  Emitter& out_;
  const Op& op_;
  const Layout layout_;
  const CombinerLambda combine_;
  const bool reverse_;
  uint32_t rest_;            ///< the axis's index bits that are still to go up
  LinearMap along_, starts_; ///< to registers, from a place in a run and from a run's number
  Names arrays_, totals_, before_;
  /// The bits gone up, of runs and of threads. The totals no longer have the first kind.
  uint32_t merged_ = 0, threads_ = 0;
};

} // namespace

void emit_scan(Emitter& out, const Op& op) { ScanWriter(out, op).emit(); }

} // namespace tilejit::codegen
