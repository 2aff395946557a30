// Warpgroups that run in step all want the tensor cores at once, and then all leave them idle. A
// turn that they pass round keeps them apart:
//
//     first     products   arithmetic   products   arithmetic
//     second               products     arithmetic products
//
// A turn is either one run of products in a loop, or all of a tile but its epilogue.
#include "passes/insertions.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

bool acquires(const Op& op) {
  return op.opcode == Opcode::ring_acquire || llvm::any_of(op.regions, [](const Block* region) {
           return ir::contains_op(*region, Opcode::ring_acquire);
         });
}

/// Just after the last stage is acquired, whichever way the block goes.
void pass_after_stages(Builder b, ArrayRef<Value*> rings) {
  std::vector<Op*>& ops = b.block.ops;
  const auto last = llvm::find_if(llvm::reverse(ops), [](const Op* op) { return acquires(*op); });
  if (last != ops.rend() && (*last)->opcode == Opcode::if_else) {
    for (Block* side : (*last)->regions) pass_after_stages(b.in(*side), rings);
    return;
  }
  const auto place = last.base() - ops.begin();
  b.create(Opcode::pass_turn, {}, rings);
  std::rotate(ops.begin() + place, ops.end() - 1, ops.end());
}

/// The producer fills the rings for every tile, and each team takes every other one.
void alternate_tiles(Function& function) {
  const Values rings =
      results_where(*function.body, [](const Op& op) { return op.opcode == Opcode::make_ring; });
  ir::rewrite(function, consumers_of(function), [&](Rewriter& b, Op& loop) {
    if (!loop.annotations.has<OverTiles>()) return;
    expect(loop.results.empty(), "nothing passes from one tile to the next");
    Value* team = b.cast(b.value(Opcode::team_id, {u32}, {}), loop.control()->type.dtype);
    loop.operands.back() = b.with_number(
        Opcode::shr, b.binary(Opcode::sub, b.with_number(Opcode::add, loop.control(), 1), team), 1);

    Block& body = loop.body();
    const std::vector<Op*> ops = std::exchange(body.ops, {});
    Builder inside = b.in(body);
    Value* tile = body.arguments.pop_back_val();
    Value* own = function.add_argument(body, tile->type);
    tile->replacement = inside.binary(Opcode::add, inside.with_number(Opcode::mul, own, 2), team);
    bool has_turn = false;
    for (Op* op : ops) {
      if (acquires(*op) && !std::exchange(has_turn, true))
        inside.create(Opcode::await_turn, {}, rings);
      inside.append(*op);
    }
    pass_after_stages(inside, rings);
  });
  ir::follow_replacements(function);
}

/// Whether a warpgroup may wait there for another, which may be waiting for its turn.
bool ends_turn(const Op& op) {
  const auto waits = [](const Op& any) {
    return any.annotations.has<Scratch>() || MemoryOp::matches(any) ||
           (any.kind() == OpKind::effect && any.opcode != Opcode::wgmma &&
            any.opcode != Opcode::ring_acquire);
  };
  return waits(op) || op.is_loop() || llvm::any_of(op.regions, [&](const Block* region) {
           return ir::contains_op(*region, waits);
         });
}

/// The first and last wgmma of the loop, if one turn can hold them all. More turns a trip would
/// only keep each warpgroup waiting.
std::optional<std::pair<const Op*, const Op*>> only_run(const Op& loop) {
  const ArrayRef<Op*> ops = loop.body().ops;
  const auto is_wgmma = [](const Op* op) { return op->opcode == Opcode::wgmma; };
  ArrayRef<Op*> run = ops.drop_until(is_wgmma);
  while (!run.empty() && !is_wgmma(run.back())) run = run.drop_back();
  if (run.empty() || llvm::any_of(run, [](const Op* op) { return ends_turn(*op); }))
    return std::nullopt;
  return {{run.front(), run.back()}};
}

void alternate_products(Function& function, Remarks& remarks) {
  Insertions insertions(function);
  ir::walk(consumers_of(function), [&](const Op& loop) {
    if (!loop.is_loop() || loop.annotations.has<OverTiles>()) return;
    const auto run = only_run(loop);
    if (!run) return;
    insertions.before(*run->first).create(Opcode::await_turn, {}, {});
    insertions.after(*run->second).create(Opcode::pass_turn, {}, {});
    remarks.add("warpgroups take turns with the products of the loop at {}",
                location_text(loop.at));
  });
  insertions.apply();
}

} // namespace

void take_turns(Function& function, bool within_loops, Remarks& remarks) {
  if (team_of(*function.body).alternates) {
    remarks.add("two warpgroups take alternate tiles, so that products hide the epilogue");
    alternate_tiles(function);
  } else if (const int threads = team_of(*function.body).threads;
             within_loops && producer_of(function) &&
             (threads == 2 * warpgroup_size || threads == 3 * warpgroup_size)) {
    alternate_products(function, remarks);
  }
}

} // namespace tilejit::codegen
