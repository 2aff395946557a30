// Loads and stores that go straight between registers and global memory.
#include "analysis/addressing.h"
#include "emit/emitter.h"

namespace tilejit::codegen {

std::string each_vector(const Emitter& out, const MemoryOp& access) {
  const Access& plan = access.op.annotations.get<Access>();
  const std::string is_wanted =
      plan.skipped ? fmt::format("!({:#x}ull >> r & 1)", plan.skipped) : "true";
  return StringRef(out.loop(plan.layout.size(), plan.vector) + " " + only_if(is_wanted) +
                   Emitter::if_live(access.tile(), plan.layout))
      .rtrim()
      .str();
}

void start_shifted_load(Emitter& out, const Op& op) {
  const Access& plan = op.annotations.get<Access>();
  const std::string words = out.fresh();
  out.line("u32 {}[{}][8];", words, plan.layout.size() / plan.vector);
  out.hold(op.result(), {words});
  out.block("", [&] {
    emit_addressing(out, MemoryOp(op), plan);
    emit_end(out, MemoryOp(op).view());
    out.line("{} fetch_shifted<{}>({}[r / {}], address(r), inside(r), end);",
             each_vector(out, MemoryOp(op)), plan.read_only, words, plan.vector);
  });
}

void finish_shifted_load(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Access& plan = op.annotations.get<Access>();
  const std::string words = out.held(op.result()).text,
                    array = out.declare(op.result(), plan.layout);
  out.block("", [&] {
    emit_addressing(out, access, plan);
    emit_end(out, access.view());
    out.line("{0} cut_shifted<{1}, {5}>({2} + r, {3}[r / {1}], address(r), inside, r, end, {4});",
             each_vector(out, MemoryOp(op)), plan.vector, array, words,
             literal(access.padding(), access.tile().dtype), plan.read_only);
  });
}

namespace {

/// Rows that lie end to end are moved as one run, in whole vectors, and threads find their elements
/// in scratch. `directly` is for any other strides.
void emit_dense_access(Emitter& out, const MemoryOp& access, const Access& plan,
                       const std::string& array, function_ref<void()> directly) {
  const ir::TensorView view = access.view();
  const ir::Window& window = access.window();
  const int rows = plan.dense_axes[0], columns = plan.dense_axes[1];
  const auto place = [&](const LinearMap& map, StringRef variable) {
    return fmt::format("(({}) * width + {}) * {}", distance_text(window, rows, map, variable),
                       distance_text(window, columns, map, variable), size_of(view.dtype()));
  };
  SmallVector<std::string> start = {out.scalar(view.pointer())}, left;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::string origin =
        fmt::format("origin({}, {})", out.scalar(access.indices()[axis]), window.steps[axis]);
    if (axis == columns) continue;
    start.push_back(offset_text(origin, out.scalar(view.stride(axis))));
    std::string most = std::to_string(live_span(access, axis));
    if (axis == rows && access.mask())
      most = fmt::format("max(min({}, {}), 0)", out.scalar(mask_bound(access, rows)), most);
    left.push_back(
        fmt::format("min(remaining({}, {}), {})", origin, out.scalar(view.extent(axis)), most));
  }
  out.line("{}* const run = {};", view.dtype(), joined(start));
  out.line("const int width = min(local({}), {}), count = {} * width;",
           out.scalar(view.extent(columns)), live_span(access, columns), joined(left, " * "));
  out.line("const bool is_dense = {} == width && {} == width && u64(run) % 16 == 0 && count;",
           out.scalar(view.stride(rows)), out.scalar(view.extent(columns)));
  out.line("const u32 own = opaque({} + {});", Emitter::scratch(access.op),
           place(plan.layout.threads, "tid"));
  const std::string each = each_vector(out, access),
                    at = "own + " + place(plan.layout.registers, "r");
  const int64_t most = access.tile().live_size() * size_of(view.dtype());
  const std::string is_whole = fmt::format("count == {}", access.tile().live_size());
  if (access.writes())
    out.block("if (is_dense)", [&] {
      const std::string is_own = joined(
          {live_text(access.tile(), {{plan.layout.registers, "r"}, {plan.layout.threads, "tid"}}),
           Emitter::owns(plan.layout)},
          " && ", "true");
      out.line("if ({}) {{ {} if ({}) store_shared<1>({}, {} + r); }}", is_whole, each, is_own, at,
               array);
      out.line("else {{ {} if (inside(r)) store_shared<1>({}, {} + r); }}", each, at, array);
    });
  else
    out.line("if (is_dense) load_run<{}, {}, {}>({}, run, count, tid);", most, out.team->threads,
             plan.read_only, Emitter::scratch(access.op));
  out.line("{}", out.sync());
  out.block("if (is_dense)", [&] {
    if (access.writes())
      return out.line("store_run<{}, {}>(run, {}, count, tid);", most, out.team->threads,
                      Emitter::scratch(access.op));
    out.line("{} load_shared<1>({} + r, {});", each, array, at);
    out.line("if (!({})) {{ {} if (!inside(r)) {}[r] = {}; }}", is_whole, each, array,
             literal(access.padding(), view.dtype()));
  });
  out.block("else", directly);
}

} // namespace

void emit_global_access(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Access& plan = op.annotations.get<Access>();
  const ir::CacheHint* hint = op.annotations.find<ir::CacheHint>();
  const std::string evict = hint ? fmt::format(", {}", static_cast<int>(hint->eviction)) : "";
  const std::string array = op.results.empty() ? "" : out.declare(op.result(), plan.layout);
  out.block("", [&] {
    emit_addressing(out, access, plan);
    const char *suffix = plan.ragged ? "_ragged" : "",
               *test = plan.ragged ? "inside, r" : "inside(r)";
    const std::string each = each_vector(out, access),
                      values = access.writes() ? out.array_of(access.value(), plan.layout) : array;
    const auto directly = [&] {
      if (access.writes())
        return out.line("{} store{}<{}{}>(address(r), {} + r, {});", each, suffix, plan.vector,
                        evict, values, test);
      out.line("{} load{}<{}, {}{}>({} + r, address(r), {}, {});", each, suffix, plan.vector,
               plan.read_only, evict, values, test, literal(access.padding(), access.tile().dtype));
    };
    plan.dense_axes.empty() ? directly() : emit_dense_access(out, access, plan, values, directly);
  });
}

} // namespace tilejit::codegen
