#include "cpu/interpreter.h"

#include "cpu/races.h"
#include "cpu/tiles.h"
#include "ir/evaluate.h"

#include <mutex>
#include <unordered_map>

namespace tilejit::runtime {
namespace {

using ir::Bits;
using ir::Op;
using ir::Opcode;

/// Launches from several host threads may meet in one tensor.
std::mutex atomics_mutex;

Bits updated_by(const ir::Atomic& atomic, DType dtype, Bits old, Bits value) {
  if (atomic.kind == ir::Atomic::Kind::xchg || atomic.kind == ir::Atomic::Kind::cas) return value;
  const DType wide = ir::arithmetic_type(dtype);
  const Bits result = ir::evaluate(
      atomic.combiner(), wide, {ir::convert(old, dtype, wide), ir::convert(value, dtype, wide)});
  return ir::convert(result, wide, dtype);
}

class Interpreter {
public:
  Interpreter(const ir::Function& function, const Launch& launch, bool check_races) {
    for (auto [input, value] : llvm::zip(function.inputs, function.body->arguments))
      values_[value] = {launch.input(input)};
    if (check_races) races_.emplace();
    for (block_[2] = 0; block_[2] < launch.grid[2]; ++block_[2])
      for (block_[1] = 0; block_[1] < launch.grid[1]; ++block_[1])
        for (block_[0] = 0; block_[0] < launch.grid[0]; ++block_[0]) {
          if (races_) races_->start_block(block_);
          run(*function.body, {});
        }
  }

private:
  int64_t integer(const ir::Value* scalar) { return static_cast<int64_t>(values_[scalar][0]); }

  Tuple get(ArrayRef<ir::Value*> values) {
    Tuple tuple;
    for (const ir::Value* value : values) tuple.push_back(values_[value]);
    return tuple;
  }

  void set(ArrayRef<ir::Value*> values, Tuple tuple) {
    for (auto [value, elements] : llvm::zip(values, tuple)) values_[value] = std::move(elements);
  }

  Tuple run(const ir::Block& block, Tuple arguments) {
    set(block.arguments, std::move(arguments));
    for (const Op* op : block.ops) {
      if (op->kind() == ir::OpKind::control)
        set(op->results, control(*op));
      else if (op->has_combiner())
        set(op->results, combine_along(*op));
      else
        step(*op);
    }
    return get(block.yields);
  }

  void step(const Op& op) try {
    Elements result = compute(op);
    if (!op.results.empty()) values_[op.result()] = std::move(result);
  } catch (const Error& error) {
    rethrow_from(error, op.caller);
  }

  Tuple control(const Op& op) {
    if (op.opcode == Opcode::if_else) return run(*op.regions[integer(op.control()) ? 0 : 1], {});
    Tuple carried = get(ArrayRef<ir::Value*>(op.operands).take_front(op.results.size()));
    if (op.opcode == Opcode::do_while) {
      do carried = run(op.body(), std::move(carried));
      while (carried.pop_back_val()[0]);
      return carried;
    }
    const int64_t count = integer(op.control());
    const Bits trips = count < 0 && ir::is_signed(op.control()->type.dtype) ? 0 : count;
    for (Bits trip = 0; trip < trips; ++trip) {
      carried.push_back({trip});
      carried = run(op.body(), std::move(carried));
    }
    return carried;
  }

  /// A combiner is elementwise, so its scalars can just as well be whole arrays of them.
  Tuple combine_along(const Op& op) {
    const auto combine = [&](const Tuple& first, const Tuple& second) {
      Tuple both = first;
      both.append(second);
      Tuple results = run(op.body(), std::move(both));
      for (Elements& result : results) result.resize(first[0].size(), result[0]);
      return results;
    };
    return op.opcode == Opcode::reduce ? reduce(op, get(op.operands), combine)
                                       : scan(op, get(op.operands), combine);
  }

  Elements elementwise(const Op& op) {
    SmallVector<const Elements*, 3> operands;
    size_t size = 1;
    for (const ir::Value* operand : op.operands)
      size = std::max(size, operands.emplace_back(&values_[operand])->size());
    Elements result(size);
    SmallVector<Bits, 3> bits(operands.size());
    const bool has_dead = op.result()->type.has_dead();
    for (size_t i = 0; i < size; ++i) {
      if (has_dead && !op.result()->type.is_live(i)) continue;
      for (size_t j = 0; j < bits.size(); ++j) bits[j] = element(*operands[j], i);
      result[i] = ir::evaluate(op, bits);
    }
    return result;
  }

  /// The address of each element; null where it is outside the tensor or the mask.
  std::vector<std::byte*> addresses(const ir::MemoryOp& access) {
    const ir::TensorView view = access.view();
    const auto size = static_cast<size_t>(access.tile().size());
    std::vector<Bits> places(size, values_[view.pointer()][0]);
    std::vector<bool> inside = live_elements(access.tile());
    for (int axis = 0; axis < view.rank(); ++axis) {
      ir::Dims distances;
      for (const ir::Window::Move& move : access.window().moves)
        distances.push_back(move.axis == axis ? move.distance : 0);
      const std::vector<int64_t> offsets = weighted_sums(distances);
      const Elements& index = values_[access.indices()[axis]];
      const int64_t extent = integer(view.extent(axis)), step = access.window().steps[axis];
      const Bits stride = values_[view.stride(axis)][0] * size_of(view.dtype());
      for (size_t i = 0; i < size; ++i) {
        const __int128 coordinate =
            __int128{static_cast<int64_t>(element(index, i))} * step + offsets[i];
        if (coordinate < 0 || coordinate >= extent) inside[i] = false;
        places[i] += static_cast<Bits>(coordinate) * stride;
      }
    }
    const Elements everywhere = {1}, &mask = access.mask() ? values_[access.mask()] : everywhere;
    std::vector<std::byte*> found(size);
    for (size_t i = 0; i < size; ++i) {
      if (inside[i] && element(mask, i)) found[i] = std::bit_cast<std::byte*>(places[i]);
      if (races_ && found[i]) races_->touch(found[i], access.op);
    }
    return found;
  }

  Elements access_memory(const ir::MemoryOp& access) {
    const DType dtype = access.tile().dtype;
    const auto* atomic = std::get_if<ir::Atomic>(&access.op.attribute);
    if (races_ && atomic) races_->note_atomic(*atomic);
    const std::vector<std::byte*> places = addresses(access);
    const Elements* given = access.writes() ? &values_[access.value()] : nullptr;
    Elements old(places.size(), access.op.opcode == Opcode::tile_load ? access.padding() : 0);
    const auto lock = atomic ? std::unique_lock(atomics_mutex) : std::unique_lock<std::mutex>();
    for (size_t i = 0; i < places.size(); ++i) {
      if (!places[i]) continue;
      if (!given || atomic) old[i] = ir::read_element(places[i], dtype);
      if (atomic && atomic->kind == ir::Atomic::Kind::load) continue;
      if (!given || (atomic && atomic->kind == ir::Atomic::Kind::cas &&
                     old[i] != element(values_[access.expected()], i)))
        continue;
      ir::write_element(places[i], dtype,
                        atomic ? updated_by(*atomic, dtype, old[i], element(*given, i))
                               : element(*given, i));
    }
    return old;
  }

  Elements compute(const Op& op) {
    const auto operand = [&](int i) -> const Elements& { return values_[op.operands[i]]; };
    const auto picked = [&](size_t count, function_ref<size_t(size_t)> source) {
      Elements result(count);
      for (size_t i = 0; i < count; ++i) result[i] = operand(0)[source(i)];
      return result;
    };
    if (op.opcode == Opcode::assume_div_by && op.result()->type.kind == ir::Type::Kind::pointer)
      return operand(0);
    if (op.kind() == ir::OpKind::elementwise) return elementwise(op);
    if (op.kind() == ir::OpKind::rearrange) return rearrange(op, operand(0));
    if (ir::MemoryOp::matches(op)) return access_memory(ir::MemoryOp(op));
    switch (op.opcode) {
    case Opcode::constant: return {op.get<ir::Literal>().bits};
    case Opcode::block_id: return {static_cast<Bits>(block_[op.get<ir::GridAxis>().axis])};
    case Opcode::iota: {
      const std::vector<int64_t> sums = weighted_sums(op.get<ir::Weights>().of_bit);
      return {sums.begin(), sums.end()};
    }
    case Opcode::offset_pointer:
      return {operand(0)[0] + operand(1)[0] * size_of(op.result()->type.dtype)};
    case Opcode::take:
      return picked(operand(1).size(), [&, live = live_elements(op.result()->type)](size_t i) {
        return live[i] ? operand(1)[i] : 0;
      });
    case Opcode::histogram: {
      Elements counts(op.result()->type.size());
      for (const Bits position : operand(0))
        if (position < counts.size()) ++counts[position];
      return counts;
    }
    case Opcode::sort_step:
      return picked(operand(0).size(), [&](size_t i) {
        const size_t other = i ^ op.get<ir::IndexBits>().mask;
        const bool is_less =
            ir::evaluate(Opcode::lt, op.result()->type.dtype, {operand(0)[i], operand(0)[other]});
        return is_less == (i < other) ? i : other;
      });
    case Opcode::butterfly:
      return picked(operand(0).size(), [&](size_t i) { return i ^ op.get<ir::IndexBits>().mask; });
    case Opcode::mma: return multiply(op, operand(0), operand(1), operand(2));
    case Opcode::print: std::fputs(printed(op, get(op.operands)).c_str(), stdout); return {};
    case Opcode::assert_true:
      for (size_t i = 0; i < operand(0).size(); ++i)
        if (!operand(0)[i] && op.operands[0]->type.is_live(i))
          fail(op.at, "{} (in block {})", op.get<ir::Text>().pieces[0], shape_text(block_));
      return {};
    case Opcode::make_tensor_view:
    case Opcode::make_partition_view: return {};
    default: internal_error(fmt::format("{} reached the interpreter", ir::name_of(op.opcode)));
    }
  }

  /// Not a DenseMap: references into it must survive insertions.
  std::unordered_map<const ir::Value*, Elements> values_;
  std::array<int64_t, 3> block_ = {};
  std::optional<RaceDetector> races_;
};

} // namespace

void interpret(const ir::Function& function, const Launch& launch, bool check_races) {
  const Interpreter interpreter(function, launch, check_races);
}

} // namespace tilejit::runtime
