#include "schedule/search.h"

#include "analysis/products.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

/// The model is rough, so the plainer candidate stays unless another gains this much.
constexpr double worth_a_change = 0.97, worth_an_exchange = 0.94;

class Search {
public:
  Search(const Function& function, const Request& request,
         function_ref<Estimate(const Candidate&)> evaluate)
      : request_(request), evaluate_(evaluate) {
    int ops = 0;
    ir::walk(*function.body, [&](const Op&) { ++ops; });
    // Each candidate takes time in proportion to the kernel, so a long one gets few.
    constexpr int most_ops = 20000;
    tries_left_ = most_ops / ops;
    exchange_saves_rows_ = ir::contains_op(*function.body, [&](const Op& op) {
      if (op.opcode != Opcode::mma || !request.target.has_wgmma(op.operands[0]->type.dtype))
        return false;
      const Dims& shape = op.result()->type.shape;
      return shape.end()[-2] > 64 && shape.end()[-2] % 64 && shape.back() % 64 == 0;
    });
    for (const Value* operand : product_operands(*function.body)) {
      uses_tensor_cores_ |= request.target.has_tensor_cores(operand->type.dtype);
      computes_operands_ |= !look_through_rearranges(operand).source->defined_by(Opcode::tile_load);
      has_192_rows_ |= request.target.has_wgmma(operand->type.dtype) &&
                       llvm::any_of(operand->type.shape,
                                    [](int64_t extent) { return round_up(extent, 64) == 192; });
      may_need_turning_ |=
          request.target.has_wgmma(operand->type.dtype) && size_of(operand->type.dtype) != 2;
    }
  }

  Winner run() {
    const Scored best = best_from({});
    // One warpgroup may lack the registers for a whole tile.
    return alternates(best) && best.estimate.spills ? best_from({.may_alternate = false}) : best;
  }

private:
  struct Scored : Winner {
    Estimate estimate;
  };

  bool alternates(const Scored& scored) const {
    return request_.tiling.alternates && scored.candidate.may_alternate;
  }

  Scored best_from(const Candidate& first) {
    Scored start = fitted(first);
    Scored best = refined(start);
    if (uses_tensor_cores_ && tries_left_ > 0) {
      start.candidate.exchanges = true;
      const Scored exchanged = refined(scored(start.candidate));
      // Dead rows cost more than the model sees, so there the exchange has the benefit of the
      // doubt.
      const double bar = exchange_saves_rows_ ? 1 / worth_an_exchange : worth_an_exchange;
      if (exchanged.estimate.cycles < best.estimate.cycles * bar) best = exchanged;
    }
    if (best.estimate.has_shallow_ring && best.candidate.store_slots > 1 && tries_left_ > 0) {
      Candidate leaner = best.candidate;
      leaner.store_slots = 1;
      if (const Scored next = scored(leaner); !next.estimate.has_shallow_ring)
        best.candidate = leaner;
    }
    return best;
  }

  Scored scored(const Candidate& c) {
    --tries_left_;
    return {{c}, evaluate_(c)};
  }

  /// Gives up what takes shared memory, until there is enough.
  Scored fitted(Candidate smaller) {
    Scored best = scored(smaller);
    const auto give_up = [&](auto& choice, auto value) {
      choice = value;
      if (!best.estimate.lacks_shared_memory) return;
      const Scored next = scored(smaller);
      if (next.estimate.cycles < best.estimate.cycles || std::isinf(best.estimate.cycles))
        best = next;
    };
    give_up(smaller.store_slots, 0);
    give_up(smaller.waits_late, false);
    // Stages that were asked for by number are refused, not dropped.
    give_up(smaller.staging, Candidate::Staging::operands);
    if (request_.options.stages <= 1 && std::isinf(best.estimate.cycles))
      give_up(smaller.staging, Candidate::Staging::none);
    return best;
  }

  /// Returns the estimate of the changed candidate, if it was tried.
  template <class Change> std::optional<Estimate> consider(Scored& best, Change change) {
    if (tries_left_ <= 0) return std::nullopt;
    Candidate changed = best.candidate;
    change(changed);
    const Scored next = scored(changed);
    if (next.estimate.cycles < best.estimate.cycles * worth_a_change) best = next;
    return next.estimate;
  }

  Scored refined(Scored best) {
    if (uses_tensor_cores_ && may_need_turning_)
      consider(best, [](Candidate& c) { c.turns_operands = true; });
    const bool chooses_threads = !request_.options.warps && !alternates(best);
    if (uses_tensor_cores_ && has_192_rows_ && chooses_threads)
      consider(best, [](Candidate& c) { c.three_warpgroups = true; });
    if (uses_tensor_cores_ && computes_operands_) {
      consider(best, [](Candidate& c) { c.splits_rows = true; });
      for (const auto registers : {Candidate::Registers::left, Candidate::Registers::chained})
        consider(best, [&](Candidate& c) { c.in_registers = registers; });
    }
    if (chooses_threads && (best.estimate.spills || (uses_tensor_cores_ && computes_operands_)))
      consider(best, [](Candidate& c) { c.doubles_threads = true; });
    if (!request_.options.regroup) {
      best.why_no_overlap = "regrouping is off";
      return best;
    }
    if (best.estimate.waits_for_loads && request_.options.stages != 1)
      consider(best, [](Candidate& c) { c.overlap = Overlap::early_loads; });
    if (!best.estimate.stalled_products.empty()) overlap_products(best);
    if (alternates(best) || int64_t{2} << request_.facts.grid.total_bits <= request_.target.sms)
      return best;
    const bool was_overlapped = best.candidate.overlap != Overlap::as_written;
    consider(best, [](Candidate& c) { c.blocks_per_sm = 2; });
    // A second block fills the same gaps as overlap does, and needs fewer registers for it.
    if (was_overlapped)
      consider(best, [](Candidate& c) {
        c.blocks_per_sm = 2;
        c.overlap = Overlap::as_written;
        c.unrolls = false;
      });
    return best;
  }

  void overlap_products(Scored& best) {
    const size_t stalls = best.estimate.stalled_products.size();
    const char* why_not = best.why_no_overlap;
    constexpr std::pair<Overlap, bool> orders[] = {{Overlap::as_written, true},
                                                   {Overlap::products_first, false},
                                                   {Overlap::late_products, false},
                                                   {Overlap::late_results, true}};
    for (const auto& order : orders) {
      const std::optional<Estimate> tried =
          consider(best, [&](Candidate& c) { std::tie(c.overlap, c.unrolls) = order; });
      if (!tried)
        why_not = "the kernel is too long to try other orders";
      else if (tried->lacks_shared_memory)
        why_not = "overlapping it takes more shared memory than there is";
      else if (tried->stalled_products.size() < stalls)
        why_not = tried->spills ? "overlapping it takes more registers than there are"
                                : "other warps keep the SM as busy";
    }
    best.why_no_overlap = why_not;
  }

  const Request& request_;
  function_ref<Estimate(const Candidate&)> evaluate_;
  int tries_left_ = 0;
  bool uses_tensor_cores_ = false, computes_operands_ = false, may_need_turning_ = false,
       has_192_rows_ = false, exchange_saves_rows_ = false;
};

} // namespace

Winner search(const Function& function, const Request& request,
              function_ref<Estimate(const Candidate&)> evaluate) {
  if (!ir::contains_op(*function.body, Opcode::mma)) return {};
  return Search(function, request, evaluate).run();
}

} // namespace tilejit::codegen
