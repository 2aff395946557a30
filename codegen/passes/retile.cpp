// Gives free axes other extents. Position i of new tile v is element g = v * new + i of the whole
// axis, which the source calls position g % old of tile g / old. An access that steps along the
// axis needs neither of those, and only gets a new window.
#include "analysis/associative.h"
#include "analysis/free_axes.h"
#include "analysis/products.h"
#include "passes/passes.h"

#include <numeric>

namespace tilejit::codegen {
namespace {

/// Replaces the entries for the bits of one axis with those of another extent.
template <class List, class Make>
void replace_bits(List& list, const Type& type, int axis, int64_t extent, Make make) {
  const auto first = list.begin() + type.first_bit(axis);
  auto place = list.erase(first, first + std::popcount(type.axis_mask(axis)));
  for (int i = log2_of(padded(extent)) - 1; i >= 0; --i) place = list.insert(place, make(i));
}

class Retiler {
public:
  Retiler(Function& function, const Tiling& tiling, GridPlan& grid)
      : function_(function), found_(function, Uses(function)) {
    for (int i = 0; i < stepped_axes; ++i) {
      if (!tiling.extents[i]) continue;
      const FreeAxis& free = found_.axes[i];
      Axis& axis =
          axes_.emplace_back(Axis{free, i, tiling.extents[i], bool(tiling.masked >> i & 1)});
      if (i == loop_axis) {
        found_.loop->body().arguments.pop_back();
        axis.variable = function.add_argument(found_.loop->body(), free.variable->type);
      } else if (axis.is_masked) {
        grid.retiled[i] = {{ir::Input::Kind::num_blocks, 0, i}, int(free.extent), axis.extent};
      } else {
        grid.retiled[i] = {free.limits[0], 1, axis.extent};
        for (const auto& [load, extent] : free.sources)
          if (tiling.has_whole_sources) load->annotations.set(Unpadded{extent.axis});
      }
    }
    ir::walk(*function.body, [&](const Op& op) {
      for (Value* value : op.results) resize(value);
      for (const Block* region : op.regions)
        for (Value* value : region->arguments) resize(value);
    });
    ir::rewrite(function, [&](Rewriter& b, Op& op) { visit(b, op); });
    ir::follow_replacements(function);
  }

private:
  struct Axis {
    const FreeAxis& free;
    int number, extent;
    bool is_masked;
    Value* variable = nullptr; ///< counts the new tiles

    /// So many elements always lie in one old tile and in one new one.
    int64_t run() const { return power_of_two_in(free.extent, extent); }
  };

  void resize(Value* value) {
    for (const Axis& axis : axes_)
      if (const int place = axis.free.place_in(value); place >= 0) {
        old_types_.try_emplace(value, value->type);
        value->type.shape[place] = axis.extent;
      }
  }

  bool is_stale(const Value* x) const {
    return x->type.is_scalar() &&
           llvm::any_of(axes_, [&](const Axis& axis) { return axis.free.dependents.contains(x); });
  }

  /// Each element's place on the whole axis.
  static Value* coordinates(Builder& b, const Axis& axis, const void* node, const Dims& shape) {
    return b.binary(Opcode::add,
                    b.iota({axis.variable->type.dtype, shape}, axis.free.place_in(node)),
                    b.with_number(Opcode::mul, axis.variable, axis.extent));
  }

  /// The same, counted in runs, which shows that vectors stay whole.
  static Value* in_runs(Builder& b, const Axis& axis, const void* node, const Dims& shape) {
    const Type type = {axis.variable->type.dtype, shape};
    const int place = axis.free.place_in(node);
    const uint32_t bits = type.axis_mask(place) & ~((axis.run() - 1) << type.first_bit(place));
    return b.binary(Opcode::add, b.iota_over(type, bits),
                    b.with_number(Opcode::mul, axis.variable, axis.extent / axis.run()));
  }

  /// Computes a scalar again, with `substitute` in place of the old variables.
  Value* recomputed(Builder& b, Value* x, ir::ValueMap& made,
                    function_ref<Value*(const Axis&)> substitute) const {
    if (!is_stale(x)) return x;
    if (Value* known = made.lookup(x)) return known;
    for (const Axis& axis : axes_)
      if (x == axis.free.variable) return made[x] = substitute(axis);
    Type type = x->type;
    Values operands;
    for (Value* operand : x->def->operands)
      if (operands.emplace_back(recomputed(b, operand, made, substitute))->type.is_distributed())
        type.shape = operands.back()->type.shape;
    // What a source assumes of its own tiles need not hold beyond them.
    return made[x] = x->defined_by(Opcode::assume_div_by) && type.is_distributed()
                         ? operands[0]
                         : b.value(x->def->opcode, type, operands, x->def->attribute);
  }

  /// What a scalar is for each element of a tile.
  Value* for_each_element(Builder& b, Value* x, const void* node, const Dims& shape,
                          ir::ValueMap made = ir::ValueMap()) const {
    return recomputed(b, x, made, [&](const Axis& axis) {
      return b.with_number(Opcode::div, in_runs(b, axis, node, shape),
                           axis.free.extent / axis.run());
    });
  }

  void visit(Rewriter& b, Op& op) {
    for (Axis& axis : axes_)
      if (op.opcode == Opcode::block_id && op.result() == axis.free.variable)
        axis.variable = b.value(op.opcode, op.result()->type, {}, op.attribute);
    if (&op == found_.loop) return visit_loop(b, op);
    if (MemoryOp::matches(op)) return visit_access(b, op);
    if (op.opcode == Opcode::iota) return visit_iota(b, op);
    if (auto* bits = std::get_if<ir::IndexBits>(&op.attribute))
      move_bits(bits->mask, op.operands[0]);
    if (op.opcode == Opcode::reduce) visit_reduce(b, op);
    if (op.opcode == Opcode::if_else) visit_guard(b, op);
    if (op.results.size() != 1 || !op.result()->type.is_distributed()) return;
    if (Value* whole = op.opcode == Opcode::add ? as_coordinates(b, op) : nullptr) {
      old_types_[whole] = old_types_.lookup(op.result());
      return b.replace(op, whole);
    }
    for (Value*& operand : op.operands)
      if (is_stale(operand))
        operand = for_each_element(b, operand, op.result(), op.result()->type.shape);
  }

  /// A tile's start plus a position in it is a place on the whole axis. In that form, later passes
  /// can still read masks and indices.
  Value* as_coordinates(Builder& b, const Op& sum) const {
    const int side = sum.operands[0]->type.is_scalar();
    Value* start = sum.operands[!side];
    const Axis* axis = positions_.lookup(look_through_rearranges(sum.operands[side]).source);
    if (!axis || !start->type.is_scalar() || start->type != axis->variable->type ||
        axis->free.slope_of(start) != axis->free.extent)
      return nullptr;
    const Dims& shape = sum.result()->type.shape;
    ir::ValueMap made;
    made[axis->free.variable] = b.integer(start->type.dtype, 0);
    Value* rest = for_each_element(b, start, sum.result(), shape, made);
    return b.binary(Opcode::add, coordinates(b, *axis, sum.result(), shape), rest);
  }

  /// The new trips that do the work of `count` old ones.
  Value* new_trips(Builder& b, Value* count) const {
    const Axis& axis = axes_.back();
    if (axis.number != loop_axis) return count;
    Value* length =
        b.with_number(Opcode::mul, b.with_number(Opcode::max, count, 0), axis.free.extent);
    if (!axis.is_masked)
      length = b.binary(Opcode::min, length, farthest_limit(b, length->type.dtype));
    return b.with_number(Opcode::cdiv, length, axis.extent);
  }

  /// The least or greatest trip count of the old tiles `from` to `to`, counted from the one in
  /// which the new tile starts.
  Value* extreme_trips(Builder& b, Opcode which, const Axis& axis, int from, int to) const {
    if (const int middle = (from + to) / 2; from < to)
      return b.binary(which, extreme_trips(b, which, axis, from, middle),
                      extreme_trips(b, which, axis, middle + 1, to));
    Value *element =
              b.with_number(Opcode::add, b.with_number(Opcode::mul, axis.variable, axis.extent),
                            std::min<int64_t>(from * axis.free.extent, axis.extent - 1)),
          *blocks = function_.find_input(ir::Input::Kind::num_blocks, 0, axis.number),
          *old = b.binary(Opcode::min, b.with_number(Opcode::div, element, axis.free.extent),
                          b.with_number(Opcode::sub, blocks, 1));
    ir::ValueMap made;
    return new_trips(b, recomputed(b, found_.loop->control(), made, [&](auto&) { return old; }));
  }

  /// Where the old tiles in a new one differ in their trips, the loop becomes two. The first makes
  /// those that all have. In the second, the elements of a tile that is done keep their values.
  void visit_loop(Builder& b, Op& loop) {
    const Axis* axis = llvm::find_if(axes_, [](const Axis& any) { return any.free.is_ragged; });
    if (axis == axes_.end()) return void(loop.operands.back() = new_trips(b, loop.control()));
    const int64_t old = axis->free.extent;
    const auto last = static_cast<int>(cdiv(axis->extent - std::gcd(old, axis->extent), old));
    Value *written = loop.control(), *least = extreme_trips(b, Opcode::min, *axis, 0, last),
          *most = extreme_trips(b, Opcode::max, *axis, 0, last);
    loop.operands.back() = least = b.with_number(Opcode::max, least, 0);
    if (last == 0) return;

    ir::ValueMap map;
    loop.operands.assign(b.clone(loop, map).results);
    loop.operands.push_back(b.binary(Opcode::sub, b.binary(Opcode::max, most, least), least));
    loop.annotations.set(FewTrips{});
    Block& body = loop.body();
    Value* counter = start_counting_at(function_, loop, least);
    Builder inside = b.in(body);
    for (auto [yield, before] : llvm::zip(body.yields, body.arguments)) {
      Value* own = new_trips(inside, for_each_element(inside, written, before, before->type.shape));
      yield = inside.select(inside.binary(Opcode::lt, counter, own), yield, before);
    }
  }

  /// Where the last of the loop's operands ends.
  Value* farthest_limit(Builder& b, DType dtype) const {
    Value* end = b.integer(dtype, 0);
    for (const ir::Input& limit : axes_.back().free.limits)
      end = b.binary(Opcode::max, end,
                     b.cast(function_.find_input(limit.kind, limit.argument, limit.axis), dtype));
    return end;
  }

  void move_bits(uint32_t& mask, const Value* tile) const {
    const auto old = old_types_.find(tile);
    if (old == old_types_.end()) return;
    const uint32_t before = std::exchange(mask, 0);
    for (int axis = 0; axis < tile->type.rank(); ++axis)
      if (const int64_t bits = old->second.coordinate(before, axis))
        mask |= old->second.shape[axis] == tile->type.shape[axis]
                    ? bits << tile->type.first_bit(axis)
                    : tile->type.axis_mask(axis);
  }

  void visit_iota(Rewriter& b, Op& op) {
    const Value* result = op.result();
    if (!old_types_.count(result)) return;
    Type type = old_types_.lookup(result);
    ir::Weights weights = op.get<ir::Weights>();
    Value* sum = b.integer(type.dtype, 0);
    for (const Axis& axis : axes_) {
      const int place = axis.free.place_in(result);
      if (place < 0) continue;
      if (const int64_t weight = weights.of_bit[type.first_bit(place)]) {
        Value* position = b.with_number(
            Opcode::rem, coordinates(b, axis, result, result->type.shape), axis.free.extent);
        sum = b.binary(Opcode::add, sum,
                       b.with_number(Opcode::mul, b.cast(position, type.dtype), weight));
      }
      replace_bits(weights.of_bit, type, place, axis.extent, [](int) { return 0; });
      type.shape[place] = axis.extent;
    }
    Value* replacement = b.binary(Opcode::add, b.value(Opcode::iota, type, {}, weights), sum);
    old_types_[replacement] = old_types_.lookup(result);
    if (const auto& of_bit = op.get<ir::Weights>().of_bit; type.rank() == 1 && of_bit[0] == 1)
      positions_[replacement] =
          llvm::find_if(axes_, [&](const Axis& axis) { return axis.free.place_in(result) == 0; });
    b.replace(op, replacement);
  }

  /// The elements that the source's blocks had.
  Value* exists(Builder& b, const Axis& axis, const void* node, const Dims& shape) const {
    Value* blocks = function_.find_input(ir::Input::Kind::num_blocks, 0, axis.number);
    Value* place = in_runs(b, axis, node, shape);
    return b.binary(Opcode::lt, place,
                    b.with_number(Opcode::mul, blocks, axis.free.extent / axis.run()));
  }

  /// Lets a new tile through if the likeliest of its old ones would pass.
  void visit_guard(Builder& b, Op& guard) const {
    ir::ValueMap made;
    guard.operands[0] = recomputed(b, guard.control(), made, [&](const Axis& axis) {
      Value* element =
          b.with_number(Opcode::add, b.with_number(Opcode::mul, axis.variable, axis.extent),
                        axis.free.guards.lookup(&guard) ? axis.extent - 1 : 0);
      return b.with_number(Opcode::div, element, axis.free.extent);
    });
  }

  void visit_reduce(Builder& b, Op& reduce) {
    const Value* tile = reduce.operands[0];
    const Type& type = tile->type;
    for (const Axis& axis : axes_)
      if (axis.free.reductions.contains(&reduce) && axis.free.extent % axis.extent)
        reduce.operands[0] =
            b.select(exists(b, axis, tile, type.shape), reduce.operands[0],
                     b.constant(type.dtype, Combiner::of(reduce)->identity(type.dtype)));
  }

  void visit_access(Builder& b, Op& op) const {
    const MemoryOp access(op);
    Type tile = access.tile();
    ir::Window window = access.window();
    // For each axis of the view, the variables that step along it, and how far.
    SmallVector<SmallVector<std::pair<const Axis*, int64_t>, 1>> steppers(access.view().rank());
    for (const Axis& axis : axes_) {
      const int place = axis.free.place_in(&op);
      if (place < 0) continue;
      const ir::Window::Move move = window.moves[tile.first_bit(place)];
      replace_bits(window.moves, tile, place, axis.extent, [&](int i) {
        return ir::Window::Move{move.axis, move.distance << i};
      });
      tile.shape[place] = axis.extent;
      if (move.distance) steppers[move.axis].emplace_back(&axis, move.distance * axis.extent);
    }
    for (int i = 0; i < count_of(steppers); ++i)
      if (!steppers[i].empty()) step(b, op.operands[1 + i], window.steps[i], steppers[i]);
    op.operands[0] = b.partition(access.view().value(), tile.shape, window);
    for (Value*& operand : llvm::drop_begin(op.operands, 1 + count_of(steppers)))
      if (is_stale(operand)) operand = for_each_element(b, operand, &op, tile.shape);
    if (!access.writes()) return;
    for (const Axis& axis : axes_)
      if (axis.is_masked && axis.free.place_in(&op) >= 0 && axis.free.extent % axis.extent)
        add_mask(b, op, exists(b, axis, &op, tile.shape));
    for (const Op* around = op.parent->parent; around; around = around->parent->parent)
      if (llvm::any_of(axes_, [&](const Axis& axis) {
            return axis.free.guards.count(around) && axis.free.extent % axis.extent;
          }))
        add_mask(b, op, for_each_element(b, around->control(), &op, tile.shape));
  }

  void step(Builder& b, Value*& index, int64_t& unit,
            ArrayRef<std::pair<const Axis*, int64_t>> steppers) const {
    if (unscaled(index) == steppers[0].first->free.variable) {
      std::tie(index, unit) = std::pair(steppers[0].first->variable, steppers[0].second);
      return;
    }
    ir::ValueMap made;
    Value* start = recomputed(
        b, index, made, [&](const Axis& axis) { return b.integer(axis.variable->type.dtype, 0); });
    const int64_t old_unit = unit, farthest = (int64_t{1} << 60) / old_unit;
    for (const int64_t distance : llvm::make_second_range(steppers))
      unit = std::gcd(unit, distance);
    start = b.with_number(Opcode::min, b.cast(start, i64), farthest);
    index =
        b.with_number(Opcode::mul, b.with_number(Opcode::max, start, -farthest), old_unit / unit);
    for (const auto& [axis, distance] : steppers)
      index = b.binary(Opcode::add, index,
                       b.with_number(Opcode::mul, b.cast(axis->variable, i64), distance / unit));
  }

  Function& function_;
  const FreeAxes found_;
  SmallVector<Axis, stepped_axes> axes_;
  DenseMap<const Value*, Type> old_types_;
  DenseMap<const Value*, const Axis*> positions_; ///< the tiles that were `arange` along an axis
};

} // namespace

void retile(Function& function, const Tiling& tiling, GridPlan& grid) {
  if (tiling.extents == Tiling().extents) return cse(function);
  const Retiler retiler(function, tiling, grid);
  // First, since what is dead still speaks of the old variables.
  drop_dead(function);
  simplify(function);
}

} // namespace tilejit::codegen
