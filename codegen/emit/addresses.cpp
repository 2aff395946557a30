// Where a thread's elements of an access lie in global memory, and which of them are inside the
// view.
#include "emit/emitter.h"

namespace tilejit::codegen {

std::string distance_text(const ir::Window& window, int axis, const LinearMap& map,
                          StringRef variable) {
  Dims weights;
  for (const uint32_t image : map.images) weights.push_back(window.offset(axis, image));
  return weighted_text(weights, variable);
}

std::string offset_text(const std::string& coordinate, const std::string& stride) {
  return coordinate == "0" || stride == "1" ? coordinate
                                            : fmt::format("i64({}) * {}", coordinate, stride);
}

namespace {

/// An address is `first`, which is the thread's own, plus terms for the register.
class Addresses {
public:
  Addresses(Emitter& out, const MemoryOp& access, const Access& plan)
      : out_(out), access_(access), plan_(plan), first_{out.scalar(access.view().pointer())} {
    for (int axis = 0; axis < access.view().rank(); ++axis)
      access.indices()[axis]->type.is_scalar() ? add_window(axis) : add_gathered(axis);
  }

  void declare() {
    out_.line("{}* const first = {}({});", access_.view().dtype(),
              plan_.repeats  ? "unhoisted"
              : is_gathered_ ? "anchored"
                             : "",
              joined(first_));
    offsets_.push_back(gathered_);
    out_.line("const auto address = [&](int r) {{ return {}; }};",
              constant_ == "0" ? joined({joined(offsets_), constant_})
                               : fmt::format("anchored({}) + {}", joined(offsets_), constant_));

    // A row that is outside ends at once, which leaves each element a single test.
    if (const auto& [place, end] = row_test_; !end.empty())
      tests_ = {tests_.empty()
                    ? fmt::format("{} < {}", place, end)
                    : fmt::format("{} < anchored({} ? {} : 0)", place, all_of(tests_), end)};
    tests_.append(later_tests_);
    tests_.push_back(
        live_text(access_.tile(), {{plan_.layout.registers, "r"}, {plan_.layout.threads, "tid"}}));
    if (access_.mask()) tests_.push_back(out_.element(access_.mask()));
    if (access_.writes()) tests_.push_back(Emitter::owns(plan_.layout));
    out_.line("const auto inside = [&](int r) -> bool {{ return {}; }};", all_of(tests_));
  }

private:
  static std::string all_of(SmallVector<std::string> tests) {
    llvm::erase_if(tests, [](const std::string& test) { return test == "true"; });
    for (std::string& test : tests)
      if (tests.size() > 1) test = fmt::format("({})", test);
    return joined(tests, " & ", "true");
  }

  struct Axis {
    std::string origin, thread, own, extent, stride;
  };

  Axis texts_of(int axis) const {
    const ir::Window& window = access_.window();
    return {
        fmt::format("origin({}, {})", out_.element(access_.indices()[axis]), window.steps[axis]),
        distance_text(window, axis, plan_.layout.threads, "tid"),
        distance_text(window, axis, plan_.layout.registers, "r"),
        out_.scalar(access_.view().extent(axis)), out_.scalar(access_.view().stride(axis))};
  }

  /// Whether 32 bits tell if a coordinate is inside, even where its sum wraps.
  bool has_short_coordinates(int axis) const {
    return access_.view().extent(axis)->type.dtype == i32 &&
           access_.indices()[axis]->type.dtype == i32 && access_.window().steps[axis] == 1 &&
           access_.window().span(axis) <= INT32_MAX;
  }

  void add_gathered(int axis) {
    const Value* index = access_.indices()[axis];
    const Axis a = texts_of(axis);
    const bool is_narrow = access_.view().extent(axis)->type.dtype == i32,
               is_bare = has_short_coordinates(axis) && a.thread == "0" && a.own == "0";
    is_gathered_ = true;
    const Op* sum = index->defined_by(Opcode::add);
    const Op* loop = access_.op.enclosing_loop();
    const auto is_fixed = [&](const Value* x) {
      return loop && !loop->body().contains(x->block());
    };
    const bool slides =
        is_bare && sum && sum->operands[1]->type.is_scalar() && is_fixed(sum->operands[0]);
    if (slides) {
      // The scalar moves the first address and the edges, and leaves the tile as it is.
      const std::string& by = out_.scalar(sum->operands[1]);
      out_.line("const auto at{} = [&](int r) {{ return {}; }};", axis,
                out_.element(sum->operands[0]));
      out_.line("const int last{} = int(min(i64({}) - 1 - {}, 0x7fffffffll));", axis, a.extent, by);
      first_.push_back(offset_text(by, a.stride));
      tests_.push_back(fmt::format("(at{0}(r) > ~{1}) & (at{0}(r) <= last{0})", axis, by));
    } else {
      out_.line("const auto at{} = [&](int r) {{ return {}; }};", axis,
                is_bare ? out_.element(index) : joined({a.origin, a.thread, a.own}));
      tests_.push_back(fmt::format("{1}(at{0}(r)) < {1}({2})", axis,
                                   has_short_coordinates(axis) ? "u32" : "u64", a.extent));
    }
    // NVRTC moves no inline assembly out of a loop.
    if (!slides && !is_fixed(index) && is_narrow &&
        access_.view().stride(axis)->type.dtype == i32 && a.stride != "1")
      gathered_ = fmt::format("add_product({}, at{}(r), {})", gathered_, axis, a.stride);
    else
      offsets_.push_back(offset_text(fmt::format("at{}(r)", axis), a.stride));
  }

  void add_window(int axis) {
    const Axis a = texts_of(axis);
    // A coordinate that is inside fits the extent's type, and one that is not is never used.
    out_.line("const {0} at{1} = {0}({2});", access_.view().extent(axis)->type.dtype, axis,
              joined({a.origin, a.thread}));
    first_.push_back(offset_text(fmt::format("at{}", axis), a.stride));
    const bool is_along_rows = a.stride == "1" && constant_ == "0" && along_rows(axis) >= 2;
    (is_along_rows ? constant_ : offsets_.emplace_back()) = offset_text(a.own, a.stride);

    // The edges are brought into the thread's own terms, so that each test is against a constant.
    const auto declare_edge = [&](const char* name, const std::string& edge) {
      out_.line("const int {}{} = {};", name, axis, joined({edge, a.thread}, " - "));
    };
    if (plan_.aligned_axes & bit(axis)) {
      declare_edge("end", fmt::format("remaining({}, {})", a.origin, a.extent));
    } else if (has_short_coordinates(axis)) {
      const std::string coordinate = fmt::format("u32(at{}) + {}", axis, a.own);
      if (is_along_rows) return void(row_test_ = {coordinate, fmt::format("u32({})", a.extent)});
      return tests_.push_back(fmt::format("{} < u32({})", coordinate, a.extent));
    } else {
      declare_edge("start", fmt::format("local(-{})", a.origin));
      declare_edge("end", fmt::format("local({} - {})", a.extent, a.origin));
      (is_along_rows ? later_tests_ : tests_).push_back(fmt::format("{} >= start{}", a.own, axis));
    }
    if (is_along_rows)
      row_test_ = {a.own, fmt::format("end{}", axis)};
    else
      tests_.push_back(fmt::format("{} < end{}", a.own, axis));
  }

  /// The vectors that a thread has along `axis`.
  int along_rows(int axis) const {
    return 1 << llvm::count_if(
               llvm::drop_begin(plan_.layout.registers.images, log2_of(plan_.vector)),
               [&](uint32_t image) { return access_.window().offset(axis, image); });
  }

  Emitter& out_;
  const MemoryOp& access_;
  const Access& plan_;
  SmallVector<std::string> first_, offsets_ = {"first"}, tests_, later_tests_;
  std::string gathered_ = "0", constant_ = "0";
  std::pair<std::string, std::string> row_test_; ///< a place along the row, and the row's end
  bool is_gathered_ = false;
};

} // namespace

void emit_addressing(Emitter& out, const MemoryOp& access, const Access& plan) {
  Addresses(out, access, plan).declare();
}

void emit_end(Emitter& out, const ir::TensorView& view) {
  SmallVector<std::string> terms = {out.scalar(view.pointer()), "1"};
  for (int axis = 0; axis < view.rank(); ++axis)
    terms.push_back(offset_text(fmt::format("({} - 1)", out.scalar(view.extent(axis))),
                                out.scalar(view.stride(axis))));
  out.line("const {}* const end = {};", view.dtype(), joined(terms));
}

} // namespace tilejit::codegen
