// Matrix products, one step along K at a time.
#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {
namespace {

/// From a register of the accumulator to the first register of the fragment that it needs.
LinearMap fragment_map(const Layout& accumulator, const LinearMap& onto, const Layout& operand) {
  LinearMap map = accumulator.registers.then(onto);
  for (uint32_t& image : map.images) image = operand.registers.solve(image).value_or(0);
  return map;
}

LinearMap without_low(LinearMap map, int bits) {
  std::fill_n(map.images.begin(), bits, 0);
  return map;
}

/// Defines the overload of `wgmma` for one instruction, and returns its tag.
std::string define_wgmma(Emitter& out, const MmaPlan& mma, bool a_in_registers) {
  const DType dtype = mma.shape.a.dtype, sum = mma.shape.accumulator.dtype;
  const int n = mma.layouts.instruction_n, count = n / 2;
  const bool transpose_a = !a_in_registers && !mma.shape.a_k_major,
             transpose_b = !mma.shape.b_k_major;
  std::string tag = fmt::format("Wgmma<{}, {}, {}, {}>", n, dtype, transpose_a, transpose_b);
  StringRef type = dtype == i8 ? "s8" : name_of(dtype);
  type.consume_front("f8");

  std::string places, sums;
  for (int i = 0; i < count; ++i) {
    const bool wraps = i % 8 == 0;
    places += fmt::format("{}%{}", i == 0 ? "" : i % 16 ? ", " : ", \"\n      \"", i);
    sums += fmt::format("{}\"+{}\"(d[{}])",
                        i == 0  ? ""
                        : wraps ? ",\n        "
                                : ", ",
                        sum == f32 ? 'f' : 'r', i);
  }
  std::string modifiers = sum == f32 ? ", 1, 1" : "";
  if (size_of(dtype) == 2)
    modifiers += a_in_registers ? fmt::format(", {:d}", transpose_b)
                                : fmt::format(", {:d}, {:d}", transpose_a, transpose_b);
  const int a = count + 2;
  out.instructions.insert(
      fmt::format("DEV void wgmma({0}, {1}* d, {2} a, u64 b, u32 accumulate) {{\n"
                  "  asm volatile(\"{{.reg .pred p; setp.ne.b32 p, %{3}, 0; "
                  "wgmma.mma_async.sync.aligned.m64n{4}k{5}.{6}.{7}.{7} {{\"\n"
                  "      \"{8}}}, {9}, %{10}, p{11};}}\"\n      : {12}\n      : \"r\"(accumulate), "
                  "\"l\"(b), {13});\n}}\n",
                  tag, sum, a_in_registers ? "const u32*" : "u64", count, n, 32 / size_of(dtype),
                  sum == f32 ? "f32" : "s32", type.str(), places,
                  a_in_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", a, a + 1, a + 2, a + 3)
                                 : fmt::format("%{}", a),
                  count + 1, modifiers, sums,
                  a_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))"));
  return tag;
}

/// Declares a descriptor for the warpgroup's part of an operand. Returns it, moved to `r` and
/// `step`.
std::string describe(Emitter& out, const MmaPlan& mma, const Value* operand, bool is_a) {
  constexpr int warpgroup_bits = 7;
  const SwizzledTile tile = out.plan.shared_tiles.lookup(operand);
  const Layout& accumulator = mma.layouts.accumulator;
  const LinearMap offsets = (is_a ? onto_a(mma.shape) : onto_b(mma.shape)).then(tile.plain);
  const LinearMap& fragment = (is_a ? mma.layouts.a : mma.layouts.b).registers;
  const LinearMap steps =
      fragment.slice(fragment.bits() - mma.layouts.step_bits, mma.layouts.step_bits)
          .then(tile.plain);
  const bool k_major = is_a ? mma.shape.a_k_major : mma.shape.b_k_major;
  const char* name = is_a ? "a" : "b";
  out.line("const u64 {} = descriptor({}, {}, {});", name,
           joined({out.scalar(operand),
                   index_text(without_low(accumulator.threads.then(offsets), warpgroup_bits),
                              "warp_start")}),
           k_major ? 16 : tile.row_bytes * mma.shape.a.shape.back(), tile.row_bytes);
  const LinearMap pieces =
      without_low(accumulator.registers.then(offsets), log2_of(mma.layouts.instruction_n / 2));
  return fmt::format("{} + ({}) / 16", name,
                     joined({index_text(pieces, "r"), index_text(steps, "step")}));
}

/// Declares `tile` as the words that wgmma takes, which the helper `fix` keeps in place.
std::string packed(Emitter& out, const Value* tile, const char* fix) {
  const int count = out.registers_of(tile);
  std::string words = out.fresh();
  out.line("auto {} = pack<{}>({});", words, count, out.array_of(tile));
  out.line("{}<{}>({}.w);", fix, count * size_of(tile->type.dtype) / 4, words);
  return words;
}

void emit_wgmma(Emitter& out, const Op& op, const MmaPlan& mma, const std::string& sums,
                bool starts_at_zero) {
  const MmaLayouts& layouts = mma.layouts;
  const Value* a = op.operands[0];
  const int count = layouts.accumulator.size(), piece = layouts.instruction_n / 2;
  std::string a_text;
  if (a->type.is_distributed()) {
    const int size = layouts.a.size(), per_word = 4 / size_of(a->type.dtype);
    const LinearMap rows = without_low(
        fragment_map(layouts.accumulator, onto_a(mma.shape), layouts.a), log2_of(piece));
    a_text = fmt::format(
        "{}.w + ({}) / {}", out.plan.is_cut ? packed(out, a, "pin") : out.held(a).text,
        joined({fmt::format("step * {}", size >> layouts.step_bits), index_text(rows, "r")}),
        per_word);
  }
  out.block("", [&] {
    if (a_text.empty()) a_text = describe(out, mma, a, true);
    const std::string b_text = describe(out, mma, op.operands[1], false);
    if (!starts_at_zero) out.line("pin<{}>({});", count, sums);
    out.line("wgmma_fence();");
    out.line("{} {}", out.loop(1 << layouts.step_bits, 1, "step"), out.loop(count, piece));
    out.line("  wgmma({}(), {} + r, {}, {}, {});", define_wgmma(out, mma, a->type.is_distributed()),
             sums, a_text, b_text, starts_at_zero ? "step > 0" : "true");
    out.line("wgmma_commit();");
    if (out.plan.is_cut) out.line("wgmma_wait<0>(); pin<{}>({});", count, sums);
  });
}

/// This step's registers of an operand.
std::string load_fragments(Emitter& out, const Value* operand, const Layout& layout,
                           int step_bits) {
  const int bits = layout.registers.bits() - step_bits;
  if (operand->type.is_distributed())
    return fmt::format("({} + step * {})", out.array_of(operand), 1 << bits);
  std::string array = out.fresh();
  out.line("{} {}[{}];", operand->type.dtype, array, 1 << bits);
  emit_transfer(out,
                {SharedTransfer::load, operand->type.dtype, array, layout,
                 out.plan.shared_tiles.lookup(operand).offsets, out.scalar(operand), bits, "step"});
  return array;
}

void emit_step(Emitter& out, const Op& op, const MmaPlan& mma, const std::string& sums) {
  const MmaLayouts& layouts = mma.layouts;
  const DType dtype = mma.shape.a.dtype, sum = mma.shape.accumulator.dtype;
  const std::string a = load_fragments(out, op.operands[0], layouts.a, layouts.step_bits),
                    b = load_fragments(out, op.operands[1], layouts.b, layouts.step_bits);
  const LinearMap in_a = fragment_map(layouts.accumulator, onto_a(mma.shape), layouts.a),
                  in_b = fragment_map(layouts.accumulator, onto_b(mma.shape), layouts.b);
  const int count = layouts.accumulator.size();
  if (mma.shape.engine == Engine::mma_sync)
    return out.line("{} mma_sync<{}>({} + r, pack<{}>({} + {}).w, pack<{}>({} + {}).w);",
                    out.loop(count, 4), dtype, sums, 16 / size_of(dtype), a,
                    index_text(without_low(in_a, 2), "r"), 8 / size_of(dtype), b,
                    index_text(without_low(in_b, 2), "r"));

  const int k_bits = log2_of(mma.shape.a.shape.back()) - layouts.step_bits;
  const auto factor = [&](const std::string& array, const LinearMap& in_array, const Layout& layout,
                          ArrayRef<uint32_t> k) {
    LinearMap along_k;
    for (const uint32_t index_bit : k.take_front(k_bits))
      along_k.images.push_back(layout.registers.solve(index_bit).value());
    return cast_text(
        fmt::format("{}[{}]", array, joined({index_text(in_array, "r"), index_text(along_k, "k")})),
        dtype, sum);
  };
  const std::string x = factor(a, in_a, layouts.a, MatrixBits(mma.shape.a).columns),
                    y = factor(b, in_b, layouts.b, MatrixBits(mma.shape.b).rows),
                    own = sums + "[r]";
  out.line("{} {}", out.loop(1 << k_bits, 1, "k"), out.loop(count));
  out.line("  {} = {};", own,
           ir::is_float(sum) ? arithmetic_text(Opcode::fma, sum, {x, y, own})
                             : arithmetic_text(Opcode::add, sum,
                                               {arithmetic_text(Opcode::mul, sum, {x, y}), own}));
}

} // namespace

void emit_mma(Emitter& out, const Op& op) {
  const MmaPlan& mma = out.plan.mmas.find(&op)->second;
  const Value* accumulator = op.operands[2];
  const int count = mma.layouts.accumulator.size();
  const bool starts_at_zero = mma.shape.engine == Engine::wgmma &&
                              accumulator->defined_by(Opcode::broadcast) &&
                              accumulator->def->operands[0]->constant() == 0;
  std::string sums;
  if (mma.home && count > 1) {
    sums = out.held(mma.home).text;
    if (mma.home != accumulator)
      out.line("{} {}[r] = {};", out.loop(count), sums, out.element(accumulator));
  } else {
    sums = starts_at_zero ? out.declare(op.result())
                          : out.array(accumulator->type.dtype, count, out.element(accumulator));
  }
  out.hold(op.result(), {sums, LinearMap::identity(log2_of(count))});
  if (mma.shape.engine == Engine::wgmma) return emit_wgmma(out, op, mma, sums, starts_at_zero);

  // Unrolled while the code still fits the instruction cache. A in registers leaves no choice.
  const int steps = 1 << mma.layouts.step_bits;
  const bool unrolls = steps * count <= (mma.shape.engine == Engine::fma ? 512 : 2048) ||
                       op.operands[0]->type.is_distributed();
  out.block(fmt::format("{} for (int step = 0; step < {}; ++step)",
                        unrolls      ? "UNROLL"
                        : count > 64 ? "LOOP"
                                     : "ROLLED",
                        steps),
            [&] { emit_step(out, op, mma, sums); });
}

void emit_to_fragments(Emitter& out, const Op& op) {
  out.hold(op.result(),
           {packed(out, op.operands[0], op.get<ir::Count>().value ? "hold_here" : "pin")});
}

void emit_mma_wait(Emitter& out, const Op& op) {
  out.line("wgmma_wait<{}>();", op.get<ir::Count>().value);
  for (const Value* sums : op.operands)
    out.line("pin<{}>({});", out.registers_of(sums), out.held(sums).text);
}

} // namespace tilejit::codegen
