// Products by mma.sync and by scalar multiply-adds, one step along K at a time.
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

/// Reads this step's registers of an operand.
std::string read_step(Emitter& out, const Value* operand, const Layout& layout, int step_bits) {
  const int bits = layout.registers.bits() - step_bits;
  std::string array = out.fresh();
  out.line("{} {}[{}]{};", operand->type.dtype, array, 1 << bits,
           operand->type.has_dead() ? " = {}" : "");
  emit_transfer(out, {SharedTransfer::load, operand->type, array, layout,
                      operand->annotations.get<SharedLayout>().offsets(), out.scalar(operand), bits,
                      "step"});
  return array;
}

void emit_mma_sync_step(Emitter& out, const Op& op, const std::string& sums) {
  const Product& product = op.annotations.get<Product>();
  const MmaLayouts& layouts = product.layouts;
  const ProductShape shape(op, product.exchanged);
  const auto words = [&](const Value* operand, const Layout& layout, const LinearMap& onto,
                         int per_step) {
    const LinearMap first = fragment_map(layouts.accumulator, onto, layout, 2);
    if (operand->type.kind == Type::Kind::fragments)
      return fragment_words(out, operand, first, layouts.step_bits);
    return fmt::format("pack<{}>({} + {}).w", product_step(shape.dtype) / per_step,
                       read_step(out, operand, layout, layouts.step_bits), index_text(first, "r"));
  };
  const Value *left = op.operands[product.exchanged], *right = op.operands[!product.exchanged];
  const std::string a = words(left, layouts.left, shape.onto_left(), 2),
                    b = words(right, layouts.right, shape.onto_right(), 4);
  out.line("{} {}mma_sync<{}, {}>({} + r, {}, {});", out.loop(layouts.accumulator.size(), 4),
           Emitter::if_live(shape.type, layouts.accumulator), left->type.dtype, right->type.dtype,
           sums, a, b);
}

/// The accumulator's registers, down one column and up the next. Each multiply-add then shares a
/// factor with the one before, and so reads only as many registers as there are banks.
LinearMap serpentine(const Layout& accumulator, const ProductShape& shape) {
  LinearMap order = LinearMap::identity(accumulator.registers.bits());
  const auto columns =
      std::stable_partition(order.images.begin(), order.images.end(), [&](uint32_t r) {
        return shape.onto_left()(accumulator.registers(r)) != 0;
      });
  if (columns != order.images.end())
    *columns ^= order(low_bits(static_cast<int>(columns - order.images.begin())));
  return order;
}

void emit_scalar_step(Emitter& out, const Op& op, const std::string& sums) {
  const MmaLayouts& layouts = op.annotations.get<Product>().layouts;
  const ProductShape shape(op);
  const DType sum = op.result()->type.dtype;
  const int k_bits = log2_of(shape.k()) - layouts.step_bits;
  const auto factor = [&](const Value* operand, const Layout& layout, const LinearMap& onto,
                          ArrayRef<uint32_t> k) {
    LinearMap along_k;
    for (const uint32_t index_bit : k.take_front(k_bits))
      along_k.images.push_back(layout.registers.solve(index_bit).value());
    return cast_text(
        fmt::format("{}[{}]", read_step(out, operand, layout, layouts.step_bits),
                    joined({index_text(fragment_map(layouts.accumulator, onto, layout, 0), "r"),
                            index_text(along_k, "k")})),
        operand->type.dtype, sum);
  };
  const std::string x = factor(op.operands[0], layouts.left, shape.onto_left(), shape.left.columns),
                    y = factor(op.operands[1], layouts.right, shape.onto_right(), shape.right.rows),
                    own = sums + "[r]";
  out.block(
      out.loop(1 << k_bits, 1, "k") + " " + out.loop(layouts.accumulator.size(), 1, "e"), [&] {
        out.line("const int r = {};", index_text(serpentine(layouts.accumulator, shape), "e"));
        out.line("{} = {};", own,
                 ir::is_float(sum)
                     ? arithmetic_text(Opcode::fma, sum, {x, y, own})
                     : arithmetic_text(Opcode::add, sum,
                                       {arithmetic_text(Opcode::mul, sum, {x, y}), own}));
      });
}

} // namespace

LinearMap fragment_map(const Layout& accumulator, const LinearMap& onto, const Layout& operand,
                       int within_instruction) {
  LinearMap map = accumulator.registers.then(onto).without_first(within_instruction);
  for (uint32_t& image : map.images) image = operand.registers.solve(image).value_or(0);
  return map;
}

std::string fragment_words(Emitter& out, const Value* fragments, const LinearMap& first,
                           int step_bits) {
  return fmt::format("{}.w + ({}) * {} / 4", out.held(fragments).text,
                     joined({fmt::format("step * {}", registers_of(fragments) >> step_bits),
                             index_text(first, "r")}),
                     size_of(fragments->type.dtype));
}

void emit_to_fragments(Emitter& out, const Op& op) {
  const int count = registers_of(op.result()), each = 4 / size_of(op.result()->type.dtype);
  const std::string values = out.array_of(op.operands[0], layout_of(op.result())),
                    words = out.fresh();
  out.line("auto {} = pack<{}>({});", words, count, values);
  if (out.uses.of(op.result()).front().op->opcode == Opcode::wgmma)
    out.line("{} {}{}<4>({}.w + r / {});", out.loop(count, 4 * each),
             Emitter::if_live(op.result()->type, layout_of(op.result())),
             op.annotations.has<Eager>() ? "hold_here" : "pin", words, each);
  out.hold(op.result(), {words});
}

void emit_mma(Emitter& out, const Op& op) {
  const Product& product = op.annotations.get<Product>();
  const Layout& layout = product.layouts.accumulator;
  const Value* accumulator = op.operands[2];
  const int count = layout.size();
  // One that is too large for registers is not copied, if nothing else has a use for it.
  const bool adds_in_place = count > out.team->most_unrolled && !accumulator->def &&
                             accumulator->block() == op.parent && out.uses.is_single(accumulator);
  const std::string sums = adds_in_place ? out.held(accumulator).text
                                         : out.array(accumulator->type.dtype, count,
                                                     out.array_of(accumulator, layout) + "[r]");
  out.hold(op.result(), {sums, register_map(layout, layout_of(op.result()))});

  // Unrolled while the code still fits the instruction cache. Fragments leave no choice.
  const int steps = live_steps(ProductShape(op), product.layouts);
  const bool is_scalar = product.engine == Engine::fma;
  const bool unrolls =
      steps * count <= (is_scalar ? 512 : 2048) || llvm::any_of(op.operands, [](const Value* x) {
        return x->type.kind == Type::Kind::fragments;
      });
  out.block(fmt::format("{} for (int step = 0; step < {}; ++step)",
                        unrolls      ? "UNROLL"
                        : count > 64 ? "LOOP"
                                     : "ROLLED",
                        steps),
            [&] { (is_scalar ? emit_scalar_step : emit_mma_sync_step)(out, op, sums); });
}

} // namespace tilejit::codegen
