// Has several blocks share the trips of a loop that only accumulates. The kernel becomes two:
//
//     partial    before;  p = loop over a share of the trips;  workspace[block, share] = p
//     combine    before;  result = initial + the sum of workspace[block, :];  after
//
// No block waits for another, and the order of combining is fixed.
#include "analysis/associative.h"
#include "analysis/free_axes.h"
#include "analysis/products.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

using Kind = ir::Input::Kind;

class Sharer {
public:
  Sharer(Function& function, const GridPlan& grid, const PartialPlaces& places, int first_argument)
      : function_(function), grid_(grid), places_(places), first_argument_(first_argument),
        uses_(function), loop_(*FreeAxes::main_loop(function)),
        partials_(partials_of(loop_, uses_)), shares_(function.add_input({Kind::shares}, {i32})) {}

  void keep_partial() {
    const std::vector<Op*> ops = std::exchange(function_.body->ops, {});
    Builder b(function_, *function_.body, loop_.at);
    const DType id_type = function_.find_input(Kind::num_blocks, 0, 2)->type.dtype;
    Value *both = b.value(Opcode::block_id, {id_type}, {}, ir::GridAxis{2}),
          *blocks = logical_blocks(b, grid_, 2, id_type);
    Value *share = b.binary(Opcode::div, both, blocks), *id = b.binary(Opcode::rem, both, blocks);
    for (Op* op : ArrayRef<Op*>(ops).take_until([&](const Op* any) { return any == &loop_; }))
      if (op->opcode == Opcode::block_id && op->get<ir::GridAxis>().axis == 2)
        op->result()->replacement = id;
      else
        b.append(*op);

    const auto start_of = [&](Value* number) {
      Value* trips = b.cast(b.with_number(Opcode::max, loop_.control(), 0), i64);
      return b.cast(b.binary(Opcode::div, b.binary(Opcode::mul, trips, b.cast(number, i64)),
                             b.cast(shares_, i64)),
                    loop_.control()->type.dtype);
    };
    Value *first = start_of(share), *end = start_of(b.with_number(Opcode::add, share, 1));
    Values initial;
    for (auto [partial, result] : llvm::zip(partials_, loop_.results))
      initial.push_back(identity(b, partial, result->type));
    const Op& own =
        b.for_loop(b.binary(Opcode::sub, end, first), initial,
                   [&](Builder& inside, Value* trip, ArrayRef<Value*> carried) {
                     Values arguments(carried.begin(), carried.end());
                     arguments.push_back(inside.binary(Opcode::add, trip, first));
                     for (auto [old, now] : llvm::zip(loop_.body().arguments, arguments))
                       old->replacement = now;
                     for (Op* op : loop_.body().ops) inside.append(*op);
                     return loop_.body().yields;
                   });

    for (int i = 0; i < count_of(partials_); ++i) {
      Values operands = address(b, i, 1, id, share);
      operands.push_back(b.reshape(reduced(b, i, own.results[i]), operands[0]->type.shape));
      b.create(Opcode::tile_store, {}, operands);
    }
    ir::follow_replacements(function_);
  }

  void keep_combine() {
    ir::rewrite(function_, [&](Rewriter& b, Op& op) {
      if (&op != &loop_) return;
      Value* id = b.value(Opcode::block_id, function_.find_input(Kind::num_blocks, 0, 2)->type, {},
                          ir::GridAxis{2});
      for (int i = 0; i < count_of(partials_); ++i) {
        // A reduction of nothing but the identity could still take a cluster.
        Value* initial = starts_from_identity(i)
                             ? identity(b, partials_[i], partials_[i].value->type)
                             : reduced(b, i, loop_.operands[i]);
        partials_[i].value->replacement = combined(b, i, initial, total(b, i, id));
      }
      b.erase();
    });
  }

private:
  static Value* identity(Builder& b, const Partial& partial, const Type& type) {
    // A product starts fastest from a positive zero, and the source's own is added later.
    const bool adds = partial.combiner.opcode == Opcode::add;
    return b.broadcast(b.constant(type.dtype, adds ? 0 : partial.combiner.identity(type.dtype)),
                       type.shape);
  }

  bool starts_from_identity(int i) const {
    const Value* start = loop_.operands[i];
    const auto known = look_through_rearranges(start).source->constant();
    const Combiner& combiner = partials_[i].combiner;
    return known == combiner.identity(start->type.dtype) ||
           (known == 0 && combiner.opcode == Opcode::add);
  }

  Value* combined(Builder& b, int i, Value* x, Value* y) const {
    return b.elementwise(partials_[i].combiner.opcode, {x, y}, partials_[i].combiner.mode);
  }

  /// `x` in place of carried value i, brought to the form of its partial.
  Value* reduced(Builder& b, int i, Value* x) const {
    const Op* reduce = partials_[i].value->defined_by(Opcode::reduce);
    ir::ValueMap map;
    map[loop_.results[i]] = x;
    return reduce ? b.clone(*reduce, map).result() : x;
  }

  /// The partition and indices of `count` partials in a row, of one block. Along an axis with a new
  /// tile, the blocks' partials lie end to end. Those that lack the axis are all the same.
  Values address(Builder& b, int i, int64_t count, Value* id_2, Value* index) const {
    const Type& type = partials_[i].value->type;
    const int argument = first_argument_ + i, rank = 2 + type.rank();
    Values extents = {b.integer(i32, 1), shares_}, indices(rank, b.integer(i32, 0));
    for (const int64_t extent : type.shape) extents.push_back(b.integer(i32, padded(extent)));
    indices[1] = index;
    for (const int axis : {2, 1, 0}) {
      Value* id = b.cast(
          axis == 2 ? id_2 : b.value(Opcode::block_id, id_2->type, {}, ir::GridAxis{axis}), i32);
      const int place = places_[i][axis];
      if (const auto& along = grid_.retiled[axis]; !along) {
        // The extent must be true: blocks that only fill up a pack load too.
        Value* blocks = logical_blocks(b, grid_, axis, i32);
        extents[0] = b.binary(Opcode::mul, extents[0], blocks);
        indices[0] = b.binary(Opcode::add, id, b.binary(Opcode::mul, indices[0], blocks));
      } else if (place >= 0) {
        const int run = place == type.rank() - 1 ? Tiling::workspace_run : 1;
        extents[2 + place] = b.with_number(
            Opcode::mul, b.with_number(Opcode::cdiv, length_of(b, *along, i32), run), run);
        indices[2 + place] = id;
      }
    }
    Values strides(rank, b.integer(i32, 1));
    for (int axis = rank - 1; axis > 0; --axis)
      strides[axis - 1] = b.binary(Opcode::mul, strides[axis], extents[axis]);
    Value* pointer =
        function_.add_input({Kind::pointer, argument}, {type.dtype, {}, Type::Kind::pointer});
    Values parts = {b.value(Opcode::assume_div_by, pointer->type, pointer, ir::Divisor{16})};
    parts.append(extents);
    parts.append(strides);
    Value* view =
        b.value(Opcode::make_tensor_view, {type.dtype, Dims(rank, -1), Type::Kind::tensor_view},
                parts, ir::Parameter{argument});

    Dims shape = {1, count};
    shape.append(type.shape);
    ir::Window window{{}, shape};
    for (int axis = rank - 1; axis >= 0; --axis)
      for (int64_t distance = 1; distance < shape[axis]; distance *= 2)
        window.moves.push_back({axis, distance});
    indices.insert(indices.begin(), b.partition(view, shape, window));
    return indices;
  }

  /// Small partials are loaded many at a time.
  Value* total(Builder& b, int i, Value* id_2) const {
    const Partial& partial = partials_[i];
    const int64_t count = std::clamp<int64_t>(2048 / partial.value->type.size(), 1, 1024);
    Values operands = address(b, i, count, id_2, nullptr);
    const Type type = operands[0]->type.with(Type::Kind::tile);
    const Op& loop =
        b.for_loop(b.with_number(Opcode::cdiv, shares_, count), identity(b, partial, type),
                   [&](Builder& inside, Value* trip, ArrayRef<Value*> carried) -> Values {
                     operands[2] = trip;
                     const ir::Literal padding{partial.combiner.identity(type.dtype)};
                     return {combined(inside, i, carried[0],
                                      inside.value(Opcode::tile_load, type, operands, padding))};
                   });
    return b.reduce(partial.combiner.opcode, loop.result(), type.axis_mask(1),
                    partial.value->type.shape, partial.combiner.mode);
  }

  Function& function_;
  const GridPlan& grid_;
  const PartialPlaces& places_;
  int first_argument_;
  const Uses uses_;
  Op& loop_;
  const SmallVector<Partial> partials_;
  Value* shares_;
};

} // namespace

PartialPlaces partial_places(const Function& function) {
  const Uses uses(function);
  const FreeAxes free(function, uses);
  PartialPlaces places;
  for (const Partial& partial : partials_of(*free.loop, uses)) {
    places.emplace_back();
    for (int axis = 0; axis < 3; ++axis)
      places.back()[axis] = free.axes[axis].place_in(partial.value);
  }
  return places;
}

void share_trips(Function& function, const Request& request, const PartialPlaces& places,
                 GridPlan& grid) {
  if (request.tiling.phase == Tiling::Phase::whole) return;
  const int arguments = count_of(request.facts.arguments);
  Sharer sharer(function, grid, places,
                arguments - count_of(FreeAxes::main_loop(function)->results));
  request.tiling.phase == Tiling::Phase::partial ? sharer.keep_partial() : sharer.keep_combine();
  grid.has_shares = request.tiling.phase == Tiling::Phase::partial;
  drop_dead(function);
  simplify(function);
}

} // namespace tilejit::codegen
