// Loads and stores that go straight between registers and global memory.
#include "analysis/addressing.h"
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

/// How far along `axis` the bits of `variable` move an element.
std::string along(const ir::Window& window, int axis, const LinearMap& map, StringRef variable) {
  Dims weights;
  for (const uint32_t image : map.images) weights.push_back(window.offset(axis, image));
  return weighted_text(weights, variable);
}

std::string times(const std::string& coordinate, const std::string& stride) {
  return coordinate == "0" || stride == "1" ? coordinate
                                            : fmt::format("i64({}) * {}", coordinate, stride);
}

/// Declares `end`, the address after the view's last element.
void emit_end(Emitter& out, const ir::TensorView& view) {
  SmallVector<std::string> terms = {out.scalar(view.pointer()), "1"};
  for (int axis = 0; axis < view.rank(); ++axis)
    terms.push_back(times(fmt::format("({} - 1)", out.scalar(view.extent(axis))),
                          out.scalar(view.stride(axis))));
  out.line("const {}* const end = {};", view.dtype(), joined(terms));
}

} // namespace

std::string each_vector(const Emitter& out, const MemoryOp& access) {
  const Access& plan = access.op.annotations.get<Access>();
  return StringRef(out.loop(plan.layout.size(), plan.vector) + " " +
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

void emit_addressing(Emitter& out, const MemoryOp& access, const Access& plan) {
  const ir::TensorView view = access.view();
  const ir::Window& window = access.window();
  SmallVector<std::string> first = {out.scalar(view.pointer())}, offsets = {"first"}, tests;
  std::string gathered = "0";
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Value* index = access.indices()[axis];
    const std::string origin =
                          fmt::format("origin({}, {})", out.element(index), window.steps[axis]),
                      thread = along(window, axis, plan.layout.threads, "tid"),
                      own = along(window, axis, plan.layout.registers, "r"),
                      &extent = out.scalar(view.extent(axis)),
                      &stride = out.scalar(view.stride(axis));
    if (!index->type.is_scalar()) {
      const bool is_narrow = view.extent(axis)->type.dtype == i32,
                 is_bare = is_narrow && index->type.dtype == i32 && window.steps[axis] == 1 &&
                           thread == "0" && own == "0";
      const char* const as = is_bare ? "u32" : "u64";
      out.line("const auto at{} = [&](int r) {{ return {}; }};", axis,
               is_bare ? out.element(index) : joined({origin, thread, own}));
      tests.push_back(fmt::format("{1}(at{0}(r)) < {1}({2})", axis, as, extent));
      if (is_narrow && view.stride(axis)->type.dtype == i32 && stride != "1")
        gathered = fmt::format("add_product({}, at{}(r), {})", gathered, axis, stride);
      else
        offsets.push_back(times(fmt::format("at{}(r)", axis), stride));
      continue;
    }
    // A coordinate that is inside fits the extent's type, and one that is not is never used.
    const DType narrow = view.extent(axis)->type.dtype;
    out.line("const {0} at{1} = {0}({2});", narrow, axis, joined({origin, thread}));
    first.push_back(times(fmt::format("at{}", axis), stride));
    offsets.push_back(times(own, stride));
    // The edges are brought into the thread's own terms, so that each test is against a constant.
    const auto from_thread = [&](const std::string& edge) { return joined({edge, thread}, " - "); };
    if (plan.aligned_axes & bit(axis)) {
      out.line("const int end{} = {};", axis,
               from_thread(fmt::format("remaining({}, {})", origin, extent)));
    } else {
      out.line("const int start{} = {};", axis, from_thread(fmt::format("local(-{})", origin)));
      out.line("const int end{} = {};", axis,
               from_thread(fmt::format("local({} - {})", extent, origin)));
      tests.push_back(fmt::format("{} >= start{}", own, axis));
    }
    tests.push_back(fmt::format("{} < end{}", own, axis));
  }
  tests.push_back(
      live_text(access.tile(), {{plan.layout.registers, "r"}, {plan.layout.threads, "tid"}}));
  if (access.mask()) tests.push_back(out.element(access.mask()));
  if (access.writes()) tests.push_back(Emitter::owns(plan.layout));
  llvm::erase_if(tests, [](const std::string& test) { return test == "true"; });
  for (std::string& test : tests)
    if (tests.size() > 1) test = fmt::format("({})", test);
  offsets.push_back(gathered);
  const Op* loop = access.op.enclosing_loop();
  const bool repeats =
      access.writes() && loop && llvm::none_of(access.indices(), [&](const Value* index) {
        return loop->body().contains(index->block());
      });
  out.line("{}* const first = {};", view.dtype(),
           repeats ? "unhoisted(" + joined(first) + ")" : joined(first));
  out.line("const auto address = [&](int r) {{ return {}; }};", joined(offsets));
  out.line("const auto inside = [&](int r) -> bool {{ return {}; }};",
           joined(tests, " & ", "true"));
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
    return fmt::format("(({}) * width + {}) * {}", along(window, rows, map, variable),
                       along(window, columns, map, variable), size_of(view.dtype()));
  };
  SmallVector<std::string> start = {out.scalar(view.pointer())}, left;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::string origin =
        fmt::format("origin({}, {})", out.scalar(access.indices()[axis]), window.steps[axis]);
    if (axis == columns) continue;
    start.push_back(times(origin, out.scalar(view.stride(axis))));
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
