// Which loads the producer fetches ahead, and which of them share a stage.
//
// The producer can do whatever depends on no product and on no memory that the kernel writes. Loads
// share a stage when the same product is the first to need them, and small ones, such as scales,
// ride with their neighbours.
#include "analysis/slice.h"
#include "schedule/steps.h"

#include <llvm/ADT/MapVector.h>

namespace tilejit::codegen {
namespace {

constexpr int64_t small_bytes = 1024, worth_a_stage = 4096;

DenseSet<const Value*> beyond_producer(const Survey& survey) {
  // The producer has few threads and registers.
  constexpr int64_t most_elements = 4096;
  return survey.uses.dependents(results_where(*survey.function.body, [&](const Op& op) {
    if (op.opcode == Opcode::mma || op.opcode == Opcode::cluster_reduce) return true;
    if (MemoryOp::matches(op) && !survey.memory.is_read_only(MemoryOp(op))) return true;
    const bool is_free = op.kind() == OpKind::elementwise || op.kind() == OpKind::rearrange;
    return !is_free && op.kind() != OpKind::control && op.opcode != Opcode::iota &&
           llvm::any_of(llvm::concat<Value* const>(op.operands, op.results), [](const Value* x) {
             return x->type.is_distributed() && x->type.size() > most_elements;
           });
  }));
}

/// For each value, the first product that needs it in an operand, where no other product lies
/// between.
DenseMap<const Value*, const Op*> first_products(const Survey& survey) {
  DenseMap<const Value*, const Op*> first;
  for (const Op* product : survey.products)
    for (Values pending = {product->operands[0], product->operands[1]}; !pending.empty();) {
      const Value* value = pending.pop_back_val();
      if (!first.try_emplace(value, product).second || !value->def) continue;
      if (value->def->is_pure() && value->def->opcode != Opcode::mma)
        pending.append(value->def->operands);
    }
  return first;
}

class FillChooser {
public:
  FillChooser(const Survey& survey, Schedule& schedule)
      : survey_(survey), schedule_(schedule), beyond_(beyond_producer(survey)),
        first_(first_products(survey)) {
    std::vector<Copy> wanted;
    Slice producer;
    for (const Op* op : survey.memory.accesses) {
      if (op->opcode != Opcode::tile_load || !is_worth_staging(*op)) continue;
      if (const char* reason = obstacle(MemoryOp(*op))) {
        schedule.unstaged[op] = reason;
        continue;
      }
      wanted.push_back({.load = op, .leaves_padding = beyond_.contains(MemoryOp(*op).mask())});
      producer.add(inputs_of(wanted.back()));
      if (op->parent->parent) producer.add(*op->parent->parent);
    }
    llvm::MapVector<const Block*, std::vector<Copy>> by_block;
    for (const Copy& copy : wanted) {
      if (producer.contains(copy.load->result())) {
        schedule.unstaged[copy.load] = "the producer needs its value to find other loads";
        continue;
      }
      by_block[copy.load->parent].push_back(copy);
    }
    for (const auto& [block, copies] : by_block) group(copies);
  }

private:
  static ArrayRef<Value*> inputs_of(const Copy& copy) {
    return ArrayRef<Value*>(copy.load->operands).drop_back(copy.leaves_padding);
  }

  bool is_worth_staging(const Op& load) const {
    // An epilogue that waited for a stage would keep the other team from its turn.
    return load.enclosing_loop() || first_.count(load.result()) ||
           (load.result()->type.bytes() >= worth_a_stage && !survey_.alternates());
  }

  bool is_lookup(const MemoryOp& load) const {
    if (load.has_scalar_indices() || load.tile().bytes() <= small_bytes) return false;
    Slice needed;
    needed.add(load.indices());
    // A word holds up to eight indices.
    return llvm::any_of(survey_.memory.accesses, [&](const Op* other) {
      return needed.contains(*other) && 8 * MemoryOp(*other).tile().size() >= load.tile().size();
    });
  }

  const char* obstacle(const MemoryOp& load) const {
    constexpr int most_warps = 16;
    if (!survey_.memory.is_read_only(load)) return "the kernel writes to memory that it may read";
    if (!survey_.target.has_cp_async()) return "the target has no asynchronous copies";
    if (survey_.options.warps > most_warps) return "so many warps leave no room for a producer";
    if (schedule_.grid.paired_axis < 0 && schedule_.grid.pack != GridPlan().pack &&
        !survey_.options.stages && survey_.facts.grid.total_bits >= 13)
      return "small products keep memory busy by their number";
    if (is_steered_by(load.op, beyond_))
      return "a loop or branch around it depends on a product, a large tile or written memory";
    if (beyond_.contains(load.partition()) ||
        llvm::any_of(load.indices(), [&](const Value* i) { return beyond_.contains(i); }))
      return "its indices depend on a product, a large tile or written memory";
    // The producer would wait for each trip's indices, which can ride the ring instead.
    if (is_lookup(load)) return "each element is looked up by an index of its own";
    const Candidate::Staging staging = survey_.candidate.staging;
    if (staging == Candidate::Staging::none ||
        (staging == Candidate::Staging::operands && survey_.operands_from(load.op).empty()))
      return "shared memory is too small";
    return nullptr;
  }

  bool can_join(const Copy& copy, const Op& anchor) const {
    return survey_.positions.of(*copy.load).first < survey_.positions.of(anchor).first ||
           ops_to_hoist(inputs_of(copy), anchor);
  }

  /// A product that reads an earlier one's stage holds it as long as its own. Where threads do the
  /// reading, one stage for both saves them a wait.
  const Op* stage_owner(const Op* product) const {
    if (!product || survey_.target.has_wgmma(product->operands[0]->type.dtype)) return product;
    for (const Value* operand : ArrayRef<Value*>(product->operands).take_front(2))
      if (const Value* source = look_through_rearranges(operand).source;
          source->defined_by(Opcode::tile_load) && source->block() == product->parent &&
          first_.lookup(source) != product)
        return first_.lookup(source);
    return product;
  }

  /// `copies` lie in one block.
  void group(ArrayRef<Copy> copies) {
    std::vector<Fill>& fills = schedule_.fills;
    const size_t first_fill = fills.size();
    const auto bytes = [](const Copy& copy) { return copy.load->result()->type.bytes(); };
    const bool has_large =
        llvm::any_of(copies, [&](const Copy& copy) { return bytes(copy) > small_bytes; });
    DenseMap<const Op*, size_t> for_product;
    std::vector<Copy> riders;
    for (const Copy& copy : copies) {
      const Op* product = stage_owner(first_.lookup(copy.load->result()));
      if (bytes(copy) <= small_bytes &&
          (!product || (has_large && survey_.operands_from(*copy.load).empty()))) {
        riders.push_back(copy);
      } else if (const auto found = for_product.find(product);
                 found != for_product.end() &&
                 can_join(copy, *fills[found->second].copies[0].load)) {
        fills[found->second].copies.push_back(copy);
      } else {
        if (product) for_product[product] = fills.size();
        fills.push_back({{copy}, product != nullptr});
      }
    }
    for (const Copy& copy : riders) ride(copy, first_fill);
  }

  /// With the latest fill before it, or else the first after it.
  void ride(const Copy& copy, size_t first_fill) {
    const auto position = [&](const Copy& any) { return survey_.positions.of(*any.load).first; };
    Fill* host = nullptr;
    for (Fill& fill : llvm::drop_begin(schedule_.fills, first_fill))
      if (!host || position(fill.copies[0]) < position(copy)) host = &fill;
    if (host && position(copy) > position(host->copies[0]) && can_join(copy, *host->copies[0].load))
      return host->copies.push_back(copy);
    if (host && position(copy) < position(host->copies[0]) &&
        llvm::all_of(host->copies, [&](const Copy& other) { return can_join(other, *copy.load); }))
      return void(host->copies.insert(host->copies.begin(), copy));
    schedule_.unstaged[copy.load] = "it is small, and no larger load beside it can take it along";
  }

  const Survey& survey_;
  Schedule& schedule_;
  const DenseSet<const Value*> beyond_;
  const DenseMap<const Value*, const Op*> first_;
};

} // namespace

std::optional<SmallVector<const Op*>> ops_to_hoist(ArrayRef<Value*> values, const Op& anchor) {
  const std::vector<Op*>& ops = anchor.parent->ops;
  DenseSet<const Op*> wanted;
  const auto want = [&](ArrayRef<Value*> operands) {
    for (const Value* operand : operands)
      if (operand->def && operand->block() == anchor.parent) wanted.insert(operand->def);
  };
  want(values);
  SmallVector<const Op*> found;
  for (auto next = ops.rbegin(); !wanted.empty() && *next != &anchor; ++next) {
    const Op* op = *next;
    if (!wanted.erase(op)) continue;
    // The loads among these are the producer's own, of memory that is never written.
    if (!op->regions.empty() || !(op->is_pure() || op->opcode == Opcode::tile_load))
      return std::nullopt;
    found.push_back(op);
    want(op->operands);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

void choose_fills(const Survey& survey, Schedule& schedule) {
  // Without products, `batch_loads` keeps memory as busy, and needs no shared memory.
  if (!survey.products.empty()) const FillChooser chooser(survey, schedule);
}

} // namespace tilejit::codegen
