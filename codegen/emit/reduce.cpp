// Reductions, scans and butterflies. An index bit is a register, a lane or a warp, and its two
// sides meet by naming, by a shuffle or through shared memory accordingly.
#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {
namespace {

using Names = SmallVector<std::string, 2>;

template <class Range, class Format> Names each(const Range& items, Format format) {
  Names names;
  for (const auto& item : items) names.push_back(format(item));
  return names;
}

Names at(const Names& arrays, const std::string& index) {
  return each(arrays,
              [&](const std::string& array) { return fmt::format("{}[{}]", array, index); });
}

Names selected(const std::string& test, const Names& first, const Names& second) {
  Names names;
  for (auto [a, b] : llvm::zip(first, second))
    names.push_back(fmt::format("({} ? {} : {})", test, a, b));
  return names;
}

/// The op's combiner as a lambda.
class CombinerLambda {
public:
  CombinerLambda(Emitter& out, const Op& op) : name_(out.fresh("combine")) {
    Names parameters, results;
    for (const Value* argument : op.body().arguments) {
      out.hold(argument, {out.fresh()});
      parameters.push_back(fmt::format("{} {}", argument->type.dtype, out.scalar(argument)));
    }
    for (const Value* yield : op.body().yields) {
      results.push_back(out.fresh());
      parameters.push_back(fmt::format("{}& {}", yield->type.dtype, results.back()));
    }
    out.block(fmt::format("const auto {} = [&]({})", name_, fmt::join(parameters, ", ")), [&] {
      out.emit(op.body());
      for (auto [result, yield] : llvm::zip(results, op.body().yields))
        out.line("{} = {};", result, out.scalar(yield));
    });
    out.text.insert(out.text.size() - 1, ";");
  }

  std::string operator()(const Names& first, const Names& second, const Names& into) const {
    return fmt::format("{}({}, {}, {});", name_, fmt::join(first, ", "), fmt::join(second, ", "),
                       fmt::join(into, ", "));
  }

private:
  std::string name_;
};

/// Folds each of `count` registers over the lane bits `lanes`. All those lanes get the result.
void fold_lanes(Emitter& out, const Names& own, int count, uint32_t lanes,
                const CombinerLambda& combine) {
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

/// The first `count` elements of `array`, as the thread that differs in the bits `thread` has them.
std::string from_other_thread(Emitter& out, const Op& op, DType dtype, const std::string& array,
                              int count, uint32_t thread) {
  if (thread < warp_size)
    return out.array(dtype, count, fmt::format("shuffle_xor({}[r], {})", array, thread));
  std::string other = out.fresh();
  out.line("{} {}[{}];", dtype, other, count);
  out.line("exchange<{}, {}, {}, {}>({}, {}, tid, {}, {});", count,
           op.annotations.get<Scratch>().registers_at_once, out.team->threads, out.barrier_id(),
           other, array, thread, Emitter::scratch(op));
  return other;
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

} // namespace

void emit_reduce(Emitter& out, const Op& op) {
  const Layout layout = layout_of(op.operands[0]);
  const uint32_t folded = op.get<ir::IndexBits>().mask;
  const uint32_t registers = layout.registers.inputs_reaching(folded),
                 threads = layout.threads.inputs_reaching(folded);
  const CombinerLambda combine(out, op);
  const Names arrays = each(op.results, [&](const Value* result) { return out.declare(result); });

  const Names into =
      at(arrays, index_text(LinearMap::dropping(layout.registers.bits(), registers), "r"));
  const Names elements = each(op.operands, [&](const Value* x) { return out.element(x); });
  out.block(out.loop(layout.size()), [&] {
    out.line("if (r & {}) {}", registers, combine(into, elements, into));
    for (auto [result, element] : llvm::zip(into, elements))
      out.line("if (!(r & {})) {} = {};", registers, result, element);
  });

  if (const uint32_t lanes = threads & low_bits(lane_bits))
    fold_lanes(out, at(arrays, "r"), registers_of(op.result()), lanes, combine);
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

void emit_scan(Emitter& out, const Op& op) {
  // A thread scans each of its runs of neighbours in order. Going up the axis's other bits, the
  // later half takes in the total of the earlier half. Each element gets what lies before its run
  // once, at the end.
  const ir::ScanAxis& scan = op.get<ir::ScanAxis>();
  const Layout layout = layout_of(op.result());
  const CombinerLambda combine(out, op);
  const Names arrays = each(op.results, [&](const Value* result) { return out.declare(result); });
  for (auto [element, x] : llvm::zip(at(arrays, "r"), op.operands))
    out.line("{} {} = {};", out.loop(layout.size()), element, out.element(x));

  uint32_t rest = op.result()->type.axis_mask(scan.axis);
  LinearMap along, starts;
  for (; layout.registers.reach() & rest & -rest; rest &= rest - 1)
    along.images.push_back(layout.registers.inputs_reaching(rest & -rest));
  for (int i = 0; i < layout.registers.bits(); ++i)
    if (!(along.reach() & bit(i))) starts.images.push_back(bit(i));
  const int length = 1 << along.bits(), runs = 1 << starts.bits();
  const auto element = [&](const std::string& place) {
    const std::string from_start =
        scan.reverse ? fmt::format("({} - {})", length - 1, place) : place;
    return at(arrays, joined({index_text(starts, "r"), index_text(along, from_start)}));
  };
  const auto for_each_element = [&] { return out.loop(runs) + " " + out.loop(length, 1, "p"); };
  if (length > 1)
    out.line("{} if (p) {}", for_each_element(),
             combine(element("(p - 1)"), element("p"), element("p")));
  if (!rest) return;

  Names totals, before;
  for (auto [last, x] : llvm::zip(element(std::to_string(length - 1)), op.operands)) {
    totals.push_back(out.array(x->type.dtype, runs, last));
    before.push_back(out.array(x->type.dtype, runs, last));
  }
  uint32_t merged = 0, threads = 0; // the bits gone up; the totals no longer have the first kind
  const auto is_later = [&](uint32_t in_thread, uint32_t in_run) {
    return fmt::format("(({0}tid & {1}) | ({0}r & {2}))", scan.reverse ? "~" : "", in_thread,
                       in_run);
  };
  const auto copied = [&](const Names& values) {
    Names names;
    for (auto [value, x] : llvm::zip(values, op.operands))
      out.line("{} {} = {};", x->type.dtype, names.emplace_back(out.fresh()), value);
    return names;
  };
  for (; rest; rest &= rest - 1) {
    const uint32_t thread = layout.threads.inputs_reaching(rest & -rest),
                   run = starts.then(layout.registers).inputs_reaching(rest & -rest);
    const LinearMap to_total = LinearMap::dropping(starts.bits(), merged);
    const int count = runs >> std::popcount(merged);
    Names others;
    for (auto [total, x] : llvm::zip(totals, op.operands))
      others.push_back(thread ? from_other_thread(out, op, x->type.dtype, total, count, thread)
                              : out.array(x->type.dtype, count,
                                          fmt::format("{}[r ^ {}]", total, to_total(run))));
    const Names earlier = at(others, index_text(to_total, "r")), own = at(before, "r");
    // Lanes differ in these tests, and a select costs less than a branch that diverges.
    out.block(out.loop(runs), [&] {
      const Names sum = copied(own);
      out.line("{}", combine(earlier, own, sum));
      for (auto [to, from] : llvm::zip(own, selected(is_later(threads, merged), sum, earlier)))
        out.line("{0} = {1} ? {2} : {0};", to, is_later(thread, run), from);
    });
    const Names next =
        at(totals, index_text(LinearMap::dropping(log2_of(count), to_total(run)), "r"));
    out.block(out.loop(count), [&] {
      if (run) out.line("if (r & {}) continue;", to_total(run));
      const std::string later = is_later(thread, to_total(run));
      const Names other = at(others, "r"), total = at(totals, "r");
      out.line("{}", combine(selected(later, other, total), selected(later, total, other), next));
    });
    merged |= run, threads |= thread;
  }
  out.line("{} if {} {}", for_each_element(), is_later(threads, merged),
           combine(at(before, "r"), element("p"), element("p")));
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
