// Asynchronous products. A token is an array of accumulators, which a chain of products, and a loop
// that carries the token, keep in the same registers.
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

std::string name_in_ptx(DType dtype) {
  StringRef name = dtype == i8 ? "s8" : name_of(dtype);
  name.consume_front("f8");
  return name.str();
}

struct Instruction {
  int n;
  DType left, right, sum;
  bool left_in_registers, transposes_left, transposes_right;
};

/// Defines the overload of `wgmma` for one instruction, and returns its tag.
std::string define(Emitter& out, const Instruction& in) {
  const int count = in.n / 2, a = count + 2;
  std::string tag = fmt::format("Wgmma<{}, {}, {}, {}, {}>", in.n, in.left, in.right,
                                in.transposes_left, in.transposes_right);
  std::string places, sums;
  for (int i = 0; i < count; ++i) {
    places += fmt::format("{}%{}", i == 0 ? "" : i % 16 ? ", " : ", \"\n      \"", i);
    sums += fmt::format("{}\"+{}\"(d[{}])",
                        i == 0  ? ""
                        : i % 8 ? ", "
                                : ",\n        ",
                        in.sum == f32 ? 'f' : 'r', i);
  }
  std::string modifiers = in.sum == f32 ? ", 1, 1" : "";
  if (size_of(in.left) == 2)
    modifiers += in.left_in_registers
                     ? fmt::format(", {:d}", in.transposes_right)
                     : fmt::format(", {:d}, {:d}", in.transposes_left, in.transposes_right);
  out.instructions.insert(fmt::format(
      "DEV void wgmma({0}, {1}* d, {2} a, u64 b, u32 accumulate) {{\n"
      "  asm volatile(\"{{.reg .pred p; setp.ne.b32 p, %{3}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{4}k{5}.{6}.{7}.{14} {{\"\n"
      "      \"{8}}}, {9}, %{10}, p{11};}}\"\n      : {12}\n      : \"r\"(accumulate), "
      "\"l\"(b), {13});\n}}\n",
      tag, in.sum, in.left_in_registers ? "const u32*" : "u64", count, in.n, 32 / size_of(in.left),
      in.sum == f32 ? "f32" : "s32", name_in_ptx(in.left), places,
      in.left_in_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", a, a + 1, a + 2, a + 3)
                           : fmt::format("%{}", a),
      count + 1, modifiers, sums,
      in.left_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))",
      name_in_ptx(in.right)));
  return tag;
}

struct WgmmaOperand {
  std::string text; ///< for the instruction at register `r` and `step`
  bool is_transposed = false;
};

WgmmaOperand operand_of(Emitter& out, const Op& op, bool is_left) {
  const Product& product = op.annotations.get<Product>();
  const ProductShape shape(op, product.exchanged);
  const MmaLayouts& layouts = product.layouts;
  const Value* operand = op.operands[is_left == product.exchanged];
  const LinearMap onto = is_left ? shape.onto_left() : shape.onto_right();
  const Layout& fragments = is_left ? layouts.left : layouts.right;
  const int within_instruction = log2_of(layouts.instruction_n / 2);
  if (operand->type.kind == Type::Kind::fragments)
    return {fragment_words(out, operand,
                           fragment_map(layouts.accumulator, onto, fragments, within_instruction),
                           layouts.step_bits)};

  const SharedLayout& layout = operand->annotations.get<SharedLayout>();
  const std::optional<Descriptor> descriptor =
      is_left ? Descriptor::of(layout, shape.left.columns, shape.left.rows, shape.element_bytes)
              : Descriptor::of(layout, shape.right.rows, shape.right.columns, shape.element_bytes);
  if (!descriptor) internal_error("wgmma cannot read this operand");
  const Layout offsets{layouts.accumulator.registers.then(onto).then(layout.plain),
                       layouts.accumulator.threads.then(onto).then(layout.plain)};
  const LinearMap steps =
      fragments.registers.slice(fragments.registers.bits() - layouts.step_bits, layouts.step_bits)
          .then(layout.plain);
  const char* name = is_left ? "a" : "b";
  out.line(
      "const u64 {} = descriptor({}, {}, {});", name,
      joined({out.scalar(operand),
              index_text(offsets.threads.without_first(log2_of(warpgroup_size)), "warp_start")}),
      descriptor->panel_bytes, layout.swizzle);
  return {fmt::format("{} + ({}) / 16", name,
                      joined({index_text(offsets.registers.without_first(within_instruction), "r"),
                              index_text(steps, "step")})),
          !descriptor->is_k_major};
}

/// The array for a new token: that of the loop's own, if its chain ends in a yield.
std::string array_for(Emitter& out, const Value* token) {
  for (const Value* link = token;;) {
    const Uses::Use use = out.uses.of(link).front();
    if (use.is_yield) return out.held(use.op->body().arguments[use.position]).text;
    if (use.op->opcode != Opcode::wgmma) break;
    link = use.op->result();
  }
  std::string name = out.fresh();
  out.line("{} {}[{}]{};", token->type.dtype, name, registers_of(token),
           token->type.has_dead() ? " = {}" : "");
  return name;
}

void pin(Emitter& out, const Value* token) {
  out.line("{} {}pin<4>({} + r);", out.loop(registers_of(token), 4),
           Emitter::if_live(token->type, layout_of(token)), out.held(token).text);
}

} // namespace

void emit_to_token(Emitter& out, const Op& op) {
  const std::string sums = array_for(out, op.result()),
                    values = out.array_of(op.operands[0], layout_of(op.result()));
  out.line("{} {}[r] = {}[r];", out.loop(registers_of(op.result())), sums, values);
  out.hold(op.result(), {sums});
}

void emit_wgmma(Emitter& out, const Op& op) {
  const Product& product = op.annotations.get<Product>();
  const Value *left = op.operands[product.exchanged], *right = op.operands[!product.exchanged];
  const bool adds = op.operands.size() == 3;
  const std::string sums = adds ? out.held(op.operands[2]).text : array_for(out, op.result());
  const ProductShape shape(op, product.exchanged);
  out.hold(op.result(), {sums});
  out.block("", [&] {
    const WgmmaOperand a = operand_of(out, op, true), b = operand_of(out, op, false);
    if (adds) pin(out, op.result());
    out.line("wgmma_fence();");
    out.block(out.loop(live_steps(shape, product.layouts), 1, "step"), [&] {
      for (const WgmmaPiece& piece : wgmma_pieces(shape, product.layouts))
        out.line("{{ const int r = {}; wgmma({}(), {} + r, {}, {}, {}); }}", piece.first_register,
                 define(out, {piece.n, left->type.dtype, right->type.dtype, shape.type.dtype,
                              left->type.kind == Type::Kind::fragments, a.is_transposed,
                              b.is_transposed}),
                 sums, a.text, b.text, adds ? "true" : "step > 0");
    });
    out.line("wgmma_commit();");
  });
}

void emit_mma_wait(Emitter& out, const Op& op) {
  if (op.annotations.has<AfterWork>()) out.line("end_basic_block();");
  out.line("wgmma_wait<{}>();", op.get<ir::Pending>().count);
  for (auto [token, tile] : llvm::zip(op.operands, op.results)) {
    const int count = registers_of(token);
    std::string sums = out.held(token).text;
    pin(out, token);
    // A loop's own array is written again in this trip.
    if (!token->def) sums = out.array(token->type.dtype, count, fmt::format("{}[r]", sums));
    out.hold(tile, {sums, register_map(layout_of(token), layout_of(tile))});
  }
}

} // namespace tilejit::codegen
