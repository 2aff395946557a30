#include "analysis/free_axes.h"

#include "analysis/associative.h"
#include "analysis/lockstep.h"

namespace tilejit::codegen {
namespace {

/// The load that `tile` is, but for casts and the order of its elements.
const Op* load_behind(const Value* tile) {
  while (tile->def && (tile->def->opcode == Opcode::cast || tile->def->kind() == OpKind::rearrange))
    tile = tile->def->operands[0];
  return tile->defined_by(Opcode::tile_load);
}

bool is_guard(const Op& op) {
  return op.opcode == Opcode::if_else && op.results.empty() && op.regions[1]->ops.empty() &&
         (!op.parent->parent || is_guard(*op.parent->parent));
}

Op* first_loop(const Block& block) {
  for (Op* op : block.ops) {
    if (op->opcode == Opcode::for_loop && !op->results.empty()) return op;
    if (Op* inner = is_guard(*op) ? first_loop(op->body()) : nullptr) return inner;
  }
  return nullptr;
}

class Follower {
public:
  /// `loop` is null for an axis of the grid. `may_steer` is a loop whose trips it may set, or null.
  Follower(const Function& function, const Uses& uses, const BitClasses& classes, const Op* loop,
           const Op* may_steer, FreeAxis& axis)
      : function_(function), classes_(classes), loop_(loop), may_steer_(may_steer), axis_(axis) {
    axis.dependents = uses.dependents(axis.variable);
    ir::walk(*function.body, [&](const Op& op) { find_classes(op); });
    if (!axis.extent) return;
    ir::walk(*function.body, [&](const Op& op) { find_places(op); });
    if (!loop) ir::walk(*function.body, [&](const Op& op) { find_reduction(op, uses); });
    for (int i = 0; loop && i < count_of(loop->results); ++i) {
      if (Combiner::of(*loop, i, uses) != Combiner{Opcode::add})
        refuse(*loop, "more than sums are carried by the loop");
    }
    ir::walk(*function.body, [&](const Op& op) { check(op); });
    if (!loop) ir::walk(*function.body, [&](Op& op) { add_source(op); });
    // What follows the loop is the same for any trips.
    for (const Value* x : DenseSet<const Value*>(axis.dependents))
      if (loop && !loop->body().contains(x->block())) axis.dependents.erase(x);
    if (!is_limited_) axis.limits.clear();
    if (!axis.obstacle.empty()) axis.extent = 0, axis.is_ragged = false;
  }

private:
  void refuse(const Op& op, const char* why) {
    if (axis_.obstacle.empty()) axis_.obstacle = fmt::format("{} at {}", why, location_text(op.at));
  }
  bool depends(const Value* value) const { return axis_.dependents.contains(value); }
  bool has(const void* node) const { return axis_.places.count(node); }

  /// 1 if `test` can only become true as the variable grows, and -1 if only false.
  std::optional<int> leaning(const Value* test, int depth = 8) const {
    if (!depends(test)) return 0;
    const Op* op = test->def;
    if (!op || op->operands.size() != 2 || depth == 0) return std::nullopt;
    if (op->opcode == Opcode::lt || op->opcode == Opcode::le) {
      const auto x = axis_.slope_of(op->operands[0]), y = axis_.slope_of(op->operands[1]);
      // Counts of tiles or of elements do not wrap.
      const auto is_tame = [&](auto side) { return side && std::abs(*side) <= axis_.extent; };
      if (!is_tame(x) || !is_tame(y) || !ir::is_signed(op->operands[0]->type.dtype) ||
          size_of(op->operands[0]->type.dtype) < 4)
        return std::nullopt;
      return int{*y > *x} - int{*y < *x};
    }
    const auto x = leaning(op->operands[0], depth - 1), y = leaning(op->operands[1], depth - 1);
    if (x && op->opcode == Opcode::bit_xor && op->operands[1]->constant() == 1) return -*x;
    if (!x || !y || *x * *y < 0 || (op->opcode != Opcode::bit_and && op->opcode != Opcode::bit_or))
      return std::nullopt;
    return *x ? x : y;
  }

  /// A new tile runs if any block in it would have, and the others' writes are masked.
  void check_steering(const Op& op) {
    // Only where neighbours make about as many trips is little lost.
    if (&op == may_steer_ && may_run_idly(op) &&
        trend(op.control(), [&](const Value* x) { return x == axis_.variable; }) &&
        !ir::contains_op(op.body(), [](const Op& any) { return any.kind() == OpKind::effect; })) {
      axis_.is_ragged = true;
      return;
    }
    const std::optional<int> leans =
        is_guard(op) && may_run_idly(op) && !ir::contains_op(op.body(), Opcode::assert_true)
            ? leaning(op.control())
            : std::nullopt;
    leans ? void(axis_.guards[&op] = *leans > 0) : refuse(op, "it steers the loop or branch");
  }

  /// To an atomic that sums the blocks' sums, it is all the same where each block ends.
  void find_reduction(const Op& op, const Uses& uses) {
    const std::optional<Combiner> combiner = Combiner::of_unread_atomic(op, uses);
    if (!combiner || has(&op) || is_steered_by(op, axis_.dependents)) return;
    Values between = {MemoryOp(op).value()};
    while (between.back()->defined_by(Opcode::reshape))
      between.push_back(between.back()->def->operands[0]);
    const Op* reduce = between.back()->defined_by(Opcode::reduce);
    if (!reduce || !has(reduce->operands[0]) || Combiner::of(*reduce) != combiner ||
        !llvm::all_of(between, [&](const Value* x) { return uses.is_single(x) && !has(x); }) ||
        llvm::any_of(op.operands, [&](const Value* x) { return x != between[0] && depends(x); }))
      return;
    axis_.reductions.insert(reduce);
    atomics_.insert(&op);
    for (const Value* x : between) axis_.dependents.erase(x);
    axis_.dependents.erase(op.result());
    // What lies past a tensor's edge counts too.
    is_limited_ = false;
  }

  /// Whether each step of the variable takes the access just past its tile along `tile_axis`.
  bool steps_along(const MemoryOp& access, int tile_axis) const {
    const std::optional<ir::Window::Move> move = move_along(access, tile_axis);
    if (!move || !move->distance || !access.indices()[move->axis]->type.is_scalar()) return false;
    const std::optional<int64_t> tiles = axis_.slope_of(access.indices()[move->axis]);
    return tiles && *tiles > 0 && *tiles <= IntegerFacts::max_divisor &&
           *tiles * access.window().steps[move->axis] ==
               move->distance * access.tile().shape[tile_axis];
  }

  void find_classes(const Op& op) {
    if (!MemoryOp::matches(op)) return;
    const Type tile = MemoryOp(op).tile();
    for (int place = 0; place < tile.rank(); ++place) {
      if (!steps_along(MemoryOp(op), place)) continue;
      axis_.extent = tile.shape[place];
      for (int i = 0; i < std::popcount(tile.axis_mask(place)); ++i)
        bit_of_class_[classes_.of(op, tile.first_bit(place) + i)] = i;
    }
  }

  void find_place(const Op& op, const void* node, const Type& type,
                  function_ref<int(int)> class_of) {
    uint32_t bits = 0;
    for (int i = 0; i < type.bits(); ++i) bits |= bit_of_class_.count(class_of(i)) ? bit(i) : 0;
    if (!bits) return;
    for (int place = 0; place < type.rank(); ++place)
      if (type.axis_mask(place) == bits && type.shape[place] == axis_.extent &&
          llvm::all_of(llvm::seq(0, std::popcount(bits)), [&](int i) {
            return bit_of_class_.lookup(class_of(type.first_bit(place) + i)) == i;
          }))
        axis_.places[node] = place;
    if (!has(node)) refuse(op, "it is reshaped, or is two axes of the tile");
  }

  void find_places(const Op& op) {
    if (MemoryOp::matches(op))
      find_place(op, &op, MemoryOp(op).tile(), [&](int i) { return classes_.of(op, i); });
    Values values(op.results.begin(), op.results.end());
    if (op.is_loop()) values.append(op.body().arguments);
    for (const Value* value : values)
      if (value->type.is_distributed())
        find_place(op, value, value->type, [&](int i) { return classes_.of(value, i); });
  }

  void check_access(const MemoryOp& access) {
    const Op& op = access.op;
    if (!has(&op)) {
      if (access.writes() && !atomics_.contains(&op) && (!loop_ || op.is_inside(*loop_)))
        refuse(op, "it is no axis of what is written");
      return;
    }
    const std::optional<ir::Window::Move> move = move_along(access, axis_.places[&op]);
    const bool steps = steps_along(access, axis_.places[&op]);
    if (!move || (move->distance && !steps)) refuse(op, "the tiles do not lie side by side");
    for (int i = 0; i < access.view().rank(); ++i)
      if (const Value* index = access.indices()[i];
          index->type.is_scalar() && depends(index) && !(steps && move->axis == i))
        refuse(op, "the tiles do not lie side by side");
    if (access.writes() && loop_) refuse(op, "the loop writes to memory");
    if (access.writes()) add_limit(access);
  }

  const ir::Input* extent_walked(const MemoryOp& access) {
    const std::optional<ir::Window::Move> move =
        has(&access.op) ? move_along(access, axis_.places[&access.op]) : std::nullopt;
    return move && move->distance == 1 && unscaled(access.indices()[move->axis]) == axis_.variable
               ? access.view().extent_input(function_, move->axis)
               : nullptr;
  }

  void add_limit(const MemoryOp& access) {
    const ir::Input* extent = extent_walked(access);
    extent ? axis_.limits.push_back(*extent) : void(is_limited_ = false);
  }

  void add_source(Op& op) {
    if (op.opcode != Opcode::tile_load || !op.enclosing_loop()) return;
    if (const ir::Input* extent = extent_walked(MemoryOp(op)))
      axis_.sources.emplace_back(&op, *extent);
  }

  void check_product(const Op& op) {
    const int last = op.result()->type.rank() - 1;
    const bool in_left = axis_.place_in(op.operands[0]) == last,
               in_right = axis_.place_in(op.operands[1]) == last - 1;
    if (!in_left && !in_right && (!loop_ || !op.is_inside(*loop_))) return;
    if (!loop_ || !in_left || !in_right) return refuse(op, "it is crossed by the mma");
    for (const Value* operand : ArrayRef<Value*>(op.operands).take_front(2))
      if (const Op* load = load_behind(operand); load && MemoryOp(*load).padding() == 0)
        add_limit(MemoryOp(*load));
      else
        is_limited_ = false;
  }

  /// The index bits along which an op combines or moves the elements of its first operand.
  static uint32_t crossed_by(const Op& op) {
    if (const auto* bits = std::get_if<ir::IndexBits>(&op.attribute)) return bits->mask;
    if (op.opcode == Opcode::scan) return op.result()->type.axis_mask(op.get<ir::ScanAxis>().axis);
    return mixes_all(op) || op.opcode == Opcode::assert_true ? ~0U : 0;
  }

  void check(const Op& op) {
    if (op.opcode == Opcode::print) refuse(op, "it prints");
    if (MemoryOp::matches(op)) check_access(MemoryOp(op));
    if (op.opcode == Opcode::mma) check_product(op);
    if (const Value* x =
            crossed_by(op) && !axis_.reductions.contains(&op) ? op.operands[0] : nullptr;
        x && (has(x) ? x->type.axis_mask(axis_.places[x]) & crossed_by(op)
                     : op.opcode == Opcode::assert_true && depends(x)))
      refuse(op, "elements meet along it");
    if (depends(op.control())) check_steering(op);
    if (op.opcode == Opcode::iota && has(op.result())) check_iota(op);
    if (loop_) check_in_loop(op);
    if (op.has_combiner() && llvm::any_of(op.body().yields, [&](Value* x) { return depends(x); }))
      refuse(op, "it changes the combiner");
    // A scalar can be computed again for each element. The loop's sums lose the axis by design.
    for (const Value* result : op.results)
      if (depends(result) && !has(result) && result != axis_.variable &&
          !(result->type.is_scalar() && op.kind() == OpKind::elementwise) &&
          !(loop_ && (op.opcode == Opcode::mma || !op.is_inside(*loop_))))
        refuse(op, "all along it share a value that differs from tile to tile");
  }

  void check_iota(const Op& op) {
    const Type& type = op.result()->type;
    const int place = axis_.places[op.result()];
    const ArrayRef<int64_t> weights =
        ArrayRef<int64_t>(op.get<ir::Weights>().of_bit)
            .slice(type.first_bit(place), std::popcount(type.axis_mask(place)));
    for (int i = 0; i < count_of(weights); ++i)
      if (weights[i] != weights[0] << i) refuse(op, "it is reshaped");
  }

  /// With other trips, each must still add just what its products give.
  void check_in_loop(const Op& op) {
    if (&op == loop_)
      for (const Value* sum : op.body().yields)
        for (; sum->def; sum = sum->def->operands[2])
          if (sum->def->opcode != Opcode::mma) return refuse(op, "more than products are added up");
    if (!op.is_inside(*loop_) && llvm::any_of(op.results, [&](const Value* x) { return has(x); }))
      refuse(op, "it is an axis outside the loop too");
  }

  const Function& function_;
  const BitClasses& classes_;
  const Op *loop_, *may_steer_;
  FreeAxis& axis_;
  DenseMap<int, int> bit_of_class_;
  DenseSet<const Op*> atomics_; ///< those that take the axis's `reductions`
  bool is_limited_ = true;
};

} // namespace

std::optional<int64_t> FreeAxis::slope_of(const Value* scalar) const {
  return slope(
      scalar, [&](const Value* x) { return x == variable; },
      [&](const Value* x) { return !dependents.contains(x); });
}

std::optional<ir::Window::Move> move_along(const MemoryOp& access, int tile_axis) {
  const Type tile = access.tile();
  const ArrayRef<ir::Window::Move> moves =
      ArrayRef<ir::Window::Move>(access.window().moves)
          .slice(tile.first_bit(tile_axis), std::popcount(tile.axis_mask(tile_axis)));
  for (int i = 0; i < count_of(moves); ++i)
    if (moves[i] != ir::Window::Move{moves[0].axis, moves[0].distance << i}) return std::nullopt;
  return moves.empty() ? std::nullopt : std::optional(moves[0]);
}

Op* FreeAxes::main_loop(const Function& function) { return first_loop(*function.body); }

FreeAxes::FreeAxes(const Function& function, const Uses& uses) : loop(main_loop(function)) {
  for (const Op* op : function.body->ops)
    if (op->opcode == Opcode::block_id) axes[op->get<ir::GridAxis>().axis].variable = op->result();
  if (loop) axes[loop_axis].variable = loop->body().arguments.back();
  const BitClasses classes(function);
  const Op* may_steer = loop && ir::contains_op(loop->body(), Opcode::mma) ? loop : nullptr;
  for (int i = 0; i < stepped_axes; ++i) {
    if (!axes[i].variable) continue;
    const Follower follower(function, uses, classes, i == loop_axis ? loop : nullptr, may_steer,
                            axes[i]);
    if (axes[i].is_ragged) may_steer = nullptr;
  }
}

} // namespace tilejit::codegen
