// Reductions and butterflies.
#include "emit/combining.h"

namespace tilejit::codegen {
namespace {

/// Folds each of `count` registers over the lane bits `lanes`. All those lanes get the result.
void fold_lanes(Emitter& out, const Names& own, int count, uint32_t lanes,
                function_ref<std::string(const Names&, const Names&, const Names&)> combine) {
  const Names other =
      each(own, [](const std::string& x) { return fmt::format("shuffle_xor({}, lane)", x); });
  out.line("UNROLL for (int lane = 1; lane < 32; lane *= 2) if (lane & {})", lanes);
  out.line("  {} {}", out.loop(count), combine(own, other, own));
}

/// Partial results in scratch: for each register and each owning thread, `parts` in a row.
class Partials {
public:
  Partials(Emitter& out, const Op& op, int parts)
      : out_(out), op_(op), parts_(parts), layout_(layout_of(op.result())) {}

  std::string address(int operand) const {
    const int owners = 1 << (layout_.threads.bits() - std::popcount(layout_.copies()));
    const auto register_bytes = [&](int i) {
      return round_up(int64_t{owners} * parts_ * size_of(op_.results[i]->type.dtype),
                      max_vector_bytes);
    };
    int64_t start = 0;
    for (int i = 0; i < operand; ++i) start += register_bytes(i) * at_once();
    LinearMap owner = LinearMap::dropping(layout_.threads.bits(), layout_.copies());
    for (uint32_t& image : owner.images)
      image *= parts_ * size_of(op_.results[operand]->type.dtype);
    return joined({Emitter::scratch(op_), std::to_string(start),
                   fmt::format("r * {}", register_bytes(operand)), index_text(owner, "tid")});
  }

  int at_once() const { return op_.annotations.get<Scratch>().registers_at_once; }

  /// Every thread folds the parts in the same order, so that all get the same bits.
  void fold_into(const Names& results, const CombinerLambda& combine) const {
    // Many parts are better dealt out to the lanes that would only repeat each other's work.
    if (const uint32_t lanes = low_bits(log2_of(parts_)); (layout_.copies() & lanes) == lanes &&
                                                          parts_ * count_of(op_.body().ops) >= 16 &&
                                                          parts_ > 2) {
      for (int i = 0; i < count_of(results); ++i)
        out_.line("{} load_shared<1>(&{}, {} + (tid & {}) * {});", out_.loop(at_once()), results[i],
                  address(i), lanes, size_of(op_.results[i]->type.dtype));
      return fold_lanes(out_, results, at_once(), lanes, combine);
    }
    out_.block(out_.loop(at_once()), [&] {
      Names parts;
      for (int i = 0; i < count_of(results); ++i) {
        const DType dtype = op_.results[i]->type.dtype;
        const int vector = std::min(parts_, max_vector_bytes / size_of(dtype));
        parts.push_back(out_.fresh());
        out_.line("{} {}[{}];", dtype, parts[i], parts_);
        out_.line("{} load_shared<{}>({} + p, {} + p * {});", out_.loop(parts_, vector, "p"),
                  vector, parts[i], address(i), size_of(dtype));
        out_.line("{} = {}[0];", results[i], parts[i]);
      }
      out_.line("{} if (p) {}", out_.loop(parts_, 1, "p"),
                combine(results, at(parts, "p"), results));
    });
  }

private:
  Emitter& out_;
  const Op& op_;
  int parts_;
  Layout layout_;
};

void reduce_across_warps(Emitter& out, const Op& op, const Names& arrays,
                         const CombinerLambda& combine, uint32_t warps) {
  const Layout layout = layout_of(op.result());
  const Partials partials(out, op, 1 << std::popcount(warps));
  const Names results = at(arrays, "first + r");
  const std::string part = index_text(LinearMap::dropping(layout.threads.bits(), ~warps), "tid");
  out.block(out.loop(layout.size(), partials.at_once(), "first"), [&] {
    if (partials.at_once() < layout.size()) out.line("if (first) {}", out.sync());
    for (int i = 0; i < count_of(results); ++i)
      out.line("{} if (!(tid & {})) store_shared<1>({} + {} * {}, &{});",
               out.loop(partials.at_once()), layout.copies() & ~warps, partials.address(i), part,
               size_of(op.results[i]->type.dtype), results[i]);
    out.line("{}", out.sync());
    partials.fold_into(results, combine);
  });
}

/// An array of the elements whose indices differ from the thread's own by the op's mask.
std::string partners(Emitter& out, const Op& op) {
  const Value* x = op.operands[0];
  const Layout layout = layout_of(x);
  const uint32_t mask = op.get<ir::IndexBits>().mask, thread = layout.threads.inputs_reaching(mask);
  const std::string own =
      out.array(x->type.dtype, layout.size(),
                out.element(x, fmt::format("(r ^ {})", layout.registers.inputs_reaching(mask))));
  return thread ? from_other_thread(out, op, x->type.dtype, own, layout.size(), thread) : own;
}

/// Where a reduction's index bits lie within a warp.
struct WithinWarp {
  explicit WithinWarp(const Op& op) {
    const Layout layout = layout_of(op.operands[0]);
    registers = layout.registers.inputs_reaching(op.get<ir::IndexBits>().mask);
    lanes = layout.lanes().inputs_reaching(op.get<ir::IndexBits>().mask);
    to_result = LinearMap::dropping(layout.registers.bits(), registers);
  }

  uint32_t registers, lanes;
  LinearMap to_result; ///< from the operand's registers to the result's
};

void fold_within_warp(Emitter& out, const Op& op, const Names& arrays,
                      const CombinerLambda& combine) {
  const WithinWarp folded(op);
  const Names into = at(arrays, index_text(folded.to_result, "r"));
  const Names elements = each(op.operands, [&](const Value* x) { return out.element(x); });
  out.block(out.loop(registers_of(op.operands[0])), [&] {
    const Op* product = op.annotations.has<FusesProduct>() ? op.operands[0]->def : nullptr;
    out.line("if (r & {}) {}", folded.registers,
             product ? fmt::format("{} = {};", into[0],
                                   arithmetic_text(Opcode::fma, op.result()->type.dtype,
                                                   {out.element(product->operands[0]),
                                                    out.element(product->operands[1]), into[0]}))
                     : combine(into, elements, into));
    for (auto [result, element] : llvm::zip(into, elements))
      out.line("if (!(r & {})) {} = {};", folded.registers, result, element);
  });

  const Names own = at(arrays, "r");
  // One of the zeros is added, since that turns -0 into 0.
  if (const OnlyLane* only = op.annotations.find<OnlyLane>())
    out.line("{} {}", out.loop(registers_of(op.result())),
             combine(from_lane(own, fmt::format("(tid & ~{}) | {}", folded.lanes, only->lane)),
                     {"0"}, own));
  else if (folded.lanes)
    fold_lanes(out, own, registers_of(op.result()), folded.lanes, combine);
}

/// Given the constant positions 0 and 1, the combiner shrinks to an extreme and one comparison,
/// which says whether the first side `lost`.
void find_within_warp(Emitter& out, const Op& op, const Names& arrays,
                      const CombinerLambda& combine) {
  const WithinWarp folded(op);
  const auto contest = [&](const Names& first, const Names& second, const Names& into) {
    return combine({first[0], "0"}, {second[0], "1"}, {into[0], "lost"});
  };
  const LinearMap indices = layout_of(op.operands[0]).registers;
  LinearMap ascending = LinearMap::identity(indices.bits());
  llvm::stable_sort(ascending.images,
                    [&](uint32_t a, uint32_t b) { return indices(a) < indices(b); });
  const int count = registers_of(op.operands[0]), results = registers_of(op.result());
  const Names into = at(arrays, index_text(folded.to_result, "r"));
  const std::string value = out.element(op.operands[0]);
  const Dims distances = indices.masked(op.get<ir::IndexBits>().mask)
                             .weighted(op.annotations.get<FindsPosition>().weights);
  out.line("i32 lost;");
  // In ascending order, so that a tie changes nothing. Distances from a thread's first position are
  // constants, where the positions themselves would each take a register.
  out.block(out.loop(count, 1, "step"), [&] {
    out.line("const int r = {};", index_text(ascending, "step"));
    out.line("if (r & {}) {}", folded.registers, contest(into, {value}, into));
    out.line("else {} = {}, lost = 1;", into[0], value);
    out.line("{0} = lost ? {1} : {0};", into[1], weighted_text(distances, "r"));
    out.line("if ((r & {0}) == {0}) {1} += {2};", folded.registers, into[1],
             out.element(op.operands[1], fmt::format("(r ^ {})", folded.registers)));
  });
  if (!folded.lanes) return;

  const Names own = at(arrays, "r");
  const Names before = at({out.array(op.result()->type.dtype, results, own[0])}, "r");
  fold_lanes(out, {own[0]}, results, folded.lanes, contest);
  out.line("{} {{ {} if (lost) {} = {}; }}", out.loop(results), contest(before, own, before),
           own[1], INT32_MAX);
  fold_lanes(
      out, {own[1]}, results, folded.lanes, [](const Names& a, const Names& b, const Names& least) {
        return fmt::format("{} = {};", least[0], arithmetic_text(Opcode::min, i32, {a[0], b[0]}));
      });
}

} // namespace

void emit_reduce(Emitter& out, const Op& op) {
  const CombinerLambda combine(out, op);
  const Names arrays = each(op.results, [&](const Value* result) { return out.declare(result); });
  if (op.annotations.has<FindsPosition>())
    out.block("", [&] { find_within_warp(out, op, arrays, combine); });
  else
    fold_within_warp(out, op, arrays, combine);
  const uint32_t threads =
      layout_of(op.operands[0]).threads.inputs_reaching(op.get<ir::IndexBits>().mask);
  if (const uint32_t warps = threads & ~low_bits(lane_bits))
    reduce_across_warps(out, op, arrays, combine, warps);
}

void emit_cluster_reduce(Emitter& out, const Op& op) {
  const int blocks = out.cluster;
  const CombinerLambda combine(out, op);
  const Partials partials(out, op, blocks);
  const Names arrays = each(op.results, [&](const Value* result) { return out.declare(result); });
  out.line("cluster_wait();");
  for (int i = 0; i < count_of(arrays); ++i) {
    const int bytes = size_of(op.results[i]->type.dtype);
    const std::string values = out.array_of(op.operands[i]);
    out.line("if ({}) {} {}", Emitter::owns(layout_of(op.result())), out.loop(blocks, 1, "block"),
             out.loop(partials.at_once()));
    out.line("  write_cluster<{0}>({1} + blockIdx.x % {2} * {0}, block, pack<1>({3} + r).w);",
             bytes, partials.address(i), blocks, values);
  }
  out.line("cluster_arrive();");
  out.line("cluster_wait();");
  partials.fold_into(at(arrays, "r"), combine);
  out.line("cluster_arrive{}();", op.enclosing_loop() ? "" : "_relaxed");
}

void emit_butterfly(Emitter& out, const Op& op) {
  out.hold(op.result(),
           {partners(out, op), LinearMap::identity(layout_of(op.result()).registers.bits())});
}

void emit_sort_step(Emitter& out, const Op& op) {
  const Layout layout = layout_of(op.operands[0]);
  const uint32_t highest = std::bit_floor(op.get<ir::IndexBits>().mask),
                 thread = layout.threads.inputs_reaching(highest);
  const std::string other = partners(out, op), result = out.declare(op.result());
  out.line("{} {}[r] = keep_one({}, {}[r], {} & {});", out.loop(layout.size()), result,
           out.element(op.operands[0]), other, thread ? "tid" : "r",
           thread | layout.registers.inputs_reaching(highest));
}

} // namespace tilejit::codegen
