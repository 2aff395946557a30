// Ops that move elements between threads, and the copies to and from shared memory that they use.
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

/// Writes `value` to the op's scratch, and calls `read` once it is there; in rounds if it is
/// larger.
void pass_through_scratch(Emitter& out, const Op& op, const Value* value,
                          function_ref<void(uint32_t round_bytes)> read) {
  const Scratch& scratch = op.annotations.get<Scratch>();
  const DType dtype = value->type.dtype;
  const Layout layout = ordered_for(layout_of(value), scratch.offsets, size_of(dtype));
  const int rounds = static_cast<int>(value->type.bytes() / scratch.bytes);
  SharedTransfer write{
      SharedTransfer::store, value->type,         out.array_of(value, layout), layout,
      scratch.offsets,       Emitter::scratch(op)};
  write.round_bytes = rounds > 1 ? scratch.bytes : 0;
  write.only_owners = true;
  const auto round = [&] {
    if (rounds > 1) out.line("if (round) {}", out.sync());
    emit_transfer(out, write);
    out.line("{}", out.sync());
    read(write.round_bytes);
  };
  if (rounds == 1) return round();
  out.block(fmt::format("{} for (int round = 0; round < {}; ++round)",
                        rounds <= 16 ? "UNROLL" : "LOOP", rounds),
            round);
}

void emit_conversion(Emitter& out, const Op& op) {
  const DType dtype = op.result()->type.dtype;
  const LinearMap& offsets = op.annotations.get<Scratch>().offsets;
  const Layout layout = ordered_for(layout_of(op.result()), offsets, size_of(dtype));
  SharedTransfer read{
      SharedTransfer::load, op.result()->type, out.declare(op.result(), layout), layout, offsets,
      Emitter::scratch(op)};
  pass_through_scratch(out, op, op.operands[0], [&](uint32_t round_bytes) {
    read.round_bytes = round_bytes;
    emit_transfer(out, read);
  });
}

/// The registers to swap go last, so that the others can travel packed into words.
void emit_lane_swaps(Emitter& out, const Op& op) {
  const Layout from = layout_of(op.operands[0]), to = layout_of(op.result());
  SmallVector<uint32_t> kept(from.registers.images);
  llvm::erase_if(kept, [&](uint32_t image) { return !(to.registers.reach() & image); });
  Layout layout = from.with_first(kept);
  const std::string array = out.array(op.result()->type.dtype, layout.size(),
                                      fmt::format("{}[r]", out.array_of(op.operands[0], layout)));
  for (int i = count_of(kept); i < layout.registers.bits(); ++i) {
    const auto lane =
        llvm::find(to.threads.images, layout.registers.images[i]) - to.threads.images.begin();
    out.line("swap_with_lane<{}, {}, {}>({});", layout.size(), 1 << i, 1 << lane, array);
    std::swap(layout.registers.images[i], layout.threads.images[lane]);
  }
  out.hold(op.result(), {array, register_map(layout, to)});
}

} // namespace

std::string shared_address(const std::string& base, const LinearMap& registers,
                           const LinearMap& threads, const LinearMap& chunks, StringRef chunk) {
  // Bits that only one of the three sets are added, not XORed, and so a register's become the
  // instruction's own offset.
  const auto in_bits = [&](uint32_t bits, const std::string& thread) {
    const std::string text = joined(
        {thread, index_text(chunks.masked(bits), chunk), index_text(registers.masked(bits), "r")},
        " ^ ");
    return text == "0" || text == thread ? text : "(" + text + ")";
  };
  const uint32_t both = chunks.reach() & registers.reach() & ~threads.reach(),
                 apart = ~(both | threads.reach());
  return joined({base, in_bits(threads.reach(), index_text(threads, "tid")), in_bits(both, "0"),
                 index_text(chunks.masked(apart), chunk),
                 index_text(registers.masked(apart), "r")});
}

void emit_transfer(Emitter& out, const SharedTransfer& t) {
  const bool stores = t.direction == SharedTransfer::store;
  const uint32_t within = t.round_bytes - 1;
  const auto choose = [&](bool allow_matrix) {
    return SharedCopy::choose(t.layout, t.offsets, size_of(t.type.dtype), allow_matrix,
                              t.register_bits);
  };
  SharedCopy copy = choose(
      !stores || (out.request.target.has_stmatrix() && !(t.layout.copies() & low_bits(lane_bits))));
  // All lanes take part in a matrix instruction, so they must all be in the same round.
  if (copy.threads.slice(0, lane_bits).reach() & ~within) copy = choose(false);
  const int count = 1 << t.register_bits;
  const std::string r = t.chunk.empty() ? "r" : fmt::format("({} * {} + r)", t.chunk, count);
  const LinearMap registers = copy.registers.without_first(log2_of(copy.elements));

  SmallVector<std::string> tests = {t.only_owners ? Emitter::owns(t.layout) : "true",
                                    live_text(t.type, {{t.layout.registers, r}})};
  if (t.round_bytes)
    tests.push_back(fmt::format("{} == round * {}",
                                joined({index_text(copy.threads.masked(~within), "tid"),
                                        index_text(registers.masked(~within), r)}),
                                t.round_bytes));
  const LinearMap places = registers.masked(within);
  const std::string test = joined(tests, " && ", "true"),
                    address = shared_address(
                        t.base, places.slice(0, t.register_bits), copy.threads.masked(within),
                        places.slice(t.register_bits, places.bits() - t.register_bits), t.chunk);
  static constexpr const char* kinds[] = {"shared", "matrix", "transposed"};
  const std::string arguments = stores ? fmt::format("{}, {} + {}", address, t.array, r)
                                       : fmt::format("{} + r, {}", t.array, address);
  out.line("{} {}{}_{}<{}>({});", out.loop(count, copy.elements), only_if(test),
           stores ? "store" : "load", kinds[static_cast<int>(copy.kind)], copy.elements, arguments);
}

void emit_rearrange(Emitter& out, const Op& op) {
  if (op.annotations.has<Scratch>()) return emit_conversion(out, op);
  if (op.opcode == Opcode::convert_layout &&
      layout_of(op.operands[0]).threads != layout_of(op.result()).threads)
    return emit_lane_swaps(out, op);
  // The thread has the elements already; only their names change.
  const Value *source = op.operands[0], *result = op.result();
  Held held = out.held(source);
  if (result->type.is_scalar()) held = {out.element(source, "0")};
  if (held.registers) {
    LinearMap wanted = layout_of(result).registers;
    if (op.opcode != Opcode::convert_layout)
      wanted = wanted.then(LinearMap::moving(ir::source_bits(op)));
    const LinearMap have = layout_of(source).registers;
    for (uint32_t& image : wanted.images) image = have.solve(image).value();
    held.registers = wanted.then(*held.registers);
  }
  out.hold(result, held);
}

void emit_take(Emitter& out, const Op& op) {
  const std::string result = out.declare(op.result());
  const std::string offset =
      fmt::format("{} * {}", out.element(op.operands[1]), size_of(op.result()->type.dtype));
  pass_through_scratch(out, op, op.operands[0], [&](uint32_t round_bytes) {
    const std::string loop = out.loop(registers_of(op.result()));
    if (round_bytes)
      out.line("{0} if ({1} / {2} == round) load_shared<1>({3} + r, {4} + {1} % {2});", loop,
               offset, round_bytes, result, Emitter::scratch(op));
    else
      out.line("{} load_shared<1>({} + r, {} + {});", loop, result, Emitter::scratch(op), offset);
  });
}

void emit_histogram(Emitter& out, const Op& op) {
  const Value* positions = op.operands[0];
  const std::string counts = Emitter::scratch(op);
  const Layout layout = layout_of(op.result());
  LinearMap offsets = LinearMap::identity(op.result()->type.bits());
  for (uint32_t& offset : offsets.images) offset *= size_of(i32);
  const SharedTransfer read{
      SharedTransfer::load, op.result()->type, out.declare(op.result()), layout, offsets, counts};
  SharedTransfer clear = read;
  clear.direction = SharedTransfer::store;
  clear.only_owners = true;
  out.line("{} {}[r] = 0;", out.loop(layout.size()), read.array);
  emit_transfer(out, clear);
  out.line("{}", out.sync());
  out.line("{0} count_shared({1} + 4 * u32({2}), {3} && {2} >= 0);",
           out.loop(registers_of(positions)), counts, out.element(positions),
           Emitter::owns(layout_of(positions)));
  out.line("{}", out.sync());
  emit_transfer(out, read);
}

void write_shared(Emitter& out, const Value* tile, const LinearMap& offsets,
                  const std::string& base) {
  const Layout layout = ordered_for(layout_of(tile), offsets, size_of(tile->type.dtype));
  SharedTransfer write{
      SharedTransfer::store, tile->type, out.array_of(tile, layout), layout, offsets, base};
  write.only_owners = true;
  emit_transfer(out, write);
}

void emit_to_shared(Emitter& out, const Op& op) {
  write_shared(out, op.operands[0], op.result()->annotations.get<SharedLayout>().offsets(),
               Emitter::scratch(op));
  if (op.annotations.has<ProxyFence>()) out.line("fence_async();");
  out.hold(op.result(), {Emitter::scratch(op)});
}

void emit_read_shared(Emitter& out, const Op& op) {
  const DType dtype = op.result()->type.dtype;
  const LinearMap offsets = op.operands[0]->annotations.get<SharedLayout>().offsets();
  const Layout layout = ordered_for(layout_of(op.result()), offsets, size_of(dtype));
  emit_transfer(out, {SharedTransfer::load, op.result()->type, out.declare(op.result(), layout),
                      layout, offsets, out.scalar(op.operands[0])});
}

} // namespace tilejit::codegen
