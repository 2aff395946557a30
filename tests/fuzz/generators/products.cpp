#include "fuzz/generators/products.h"

#include "fuzz/generators/operands.h"

namespace fuzz {
namespace {

using tj::DType;
using tj::Shape;

constexpr size_t most_tensors = 60;
template <size_t> using AnyView = tj::View;

class ProductGenerator {
public:
  ProductGenerator(const Recipe& recipe, tj::Device on, Record& record)
      : recipe_(recipe), choose_(recipe, record), operands_(recipe, on, choose_, script_) {
    choose_sizes();
    choose_grid();
    const std::string guard =
        choose_.among("guard", is_free_ ? 60 : 90, {"none", "first rows", "triangle", "corner"});
    const Term one = variable("one"), &i = m_.index, &j = n_.index;
    if (guard == "none")
      program();
    else
      script_.if_then(guard == "first rows" ? m_.start() < one * (m_.extent / 2 + 1)
                      : guard == "triangle" ? j < i + 1
                                            : (i > one - 1) & (j < one),
                      [&] { program(); });
    // Stages that were asked for must fit.
    const int stages = choose_.number("stages", is_free_ ? 30 : 55, {0, 1, 2, 3, 5});
    options_.stages = stages * operands_.bytes <= 128 << 10 ? stages : 0;
  }

  template <size_t... I> Trial trial(std::index_sequence<I...>) {
    const Statement body = script_.finish();
    const tj::Kernel kernel(
        "products",
        [body](AnyView<I>... views, tj::Scalar<int> one) {
          Frame frame{{views...}, {{"one", one}}};
          body.trace(frame);
        },
        options_);
    std::vector<tj::Tensor> tensors = operands_.arguments;
    if (tensors.size() > most_tensors) throw tj::Error("the generator made too many tensors");
    tensors.resize(most_tensors, tj::Tensor::empty(tensors[0].device(), {0}, tj::f32));
    const tj::Grid grid(m_.tiles() * (is_flat_ ? n_.tiles() : 1), is_flat_ ? 1 : n_.tiles(),
                        recipe_.replicas);
    return {tj::Call(kernel, grid, tensors[I]..., 1), operands_.outputs,
            std::make_shared<std::string>(fmt::format(
                "// grid {}, one = 1, regroup {}, warps {}, stages {}, max_sm {}, "
                "keeps_tile {}, runner_up {}\n{}{}",
                grid.size, options_.regroup, options_.warps, options_.stages, options_.max_sm,
                options_.keeps_tile, options_.runner_up, operands_.notes, body.text))};
  }

private:
  int64_t extent(const char* name, int64_t size, int64_t tiles) {
    const Choices::Scope scope(choose_, name);
    const int short_by = choose_.number("short by", 55, {0, 1, 16, 23});
    return size * tiles - (short_by < size ? short_by : 0);
  }

  void choose_sizes() {
    // The compiler has many ways to cut only a product that little else constrains.
    is_free_ = choose_.chance("free to cut", 16);
    if (is_free_)
      choose_.keep_plain({"max_sm", "no regrouping", "warps", "bytes of K", "loops", "form",
                          "source", "type", "unaligned output", "store on each trip"});
    options_.max_sm = choose_.number("max_sm", 65, {0, 89, 80, 75});
    options_.regroup = !choose_.chance("no regrouping", 10);
    const std::string tile =
        is_free_ ? "a runner-up"
                 : choose_.among("tile", 45, {"kept", "the best", "the best", "a runner-up"});
    options_.keeps_tile = tile == "kept";
    options_.runner_up =
        tile == "a runner-up" ? 1 + choose_.dice("place").below(is_free_ ? 6 : 40) : 0;
    a_ = b_ = choose_.dtype("type", 20,
                            {tj::f16, tj::bf16, tj::bf16, tj::bf16, tj::tf32, tj::f8e4m3,
                             tj::f8e5m2, tj::i8, tj::u8, tj::f32, tj::f64, tj::i16});
    if (tj::size_of(a_) == 1 && choose_.chance("mixed bytes", 40))
      b_ = a_ == tj::i8       ? tj::u8
           : a_ == tj::u8     ? tj::i8
           : a_ == tj::f8e4m3 ? tj::f8e5m2
                              : tj::f8e4m3;
    sum_ = !is_float(a_) ? tj::i32 : std::max(a_, tj::f32);

    int64_t m = choose_.number("rows", is_free_ ? 60 : 30,
                               {64, 128, 128, 128, 256, 32, 16, 16, 8, 4, 2, 1}),
            n = choose_.number("columns", 35, {64, 128, 128, 256, 32, 16, 8});
    depth_ =
        std::max(choose_.number("bytes of K", 45, {128, 64, 256, 32, 16}) / tj::size_of(a_), 4);
    // Scalar products are slow to simulate.
    const int sm = options_.max_sm ? options_.max_sm : 90;
    const bool is_scalar = a_ >= tj::f32 || a_ == tj::i16 || (sm < 89 && is_fp8(a_)) ||
                           (sm < 80 && a_ >= tj::bf16) || depth_ * tj::size_of(a_) < 32;
    while (m * n > (is_scalar ? 1024 : 32768)) (m > n ? m : n) /= 2;
    if (std::max(m, n) > 128) depth_ = std::min<int64_t>(depth_, 128 / tj::size_of(a_));
    // Each side may fall short of its power of two, by the hardware's granule or by less.
    const auto shortened = [&](const char* name, int64_t size) {
      const int eighths = choose_.number(name, 78, {8, 6, 6, 5, 7, 0});
      return size < 16 ? size : eighths ? size / 8 * eighths : size - 6;
    };
    m = shortened("eighths of the rows", m);
    n = shortened("eighths of the columns", n);
    depth_ = shortened("eighths of K", depth_);
    const int warps = choose_.number("warps", 75, {0, 4, 8, 1, 2, 16});
    options_.warps = m * n <= warps * 32 * 128 ? warps : 0;
    // The simulator runs two blocks, so that with three tiles one of them takes a second.
    const int tiles = choose_.number("tiles", m * n > 8192 ? 85 : 40, {3, 1, 4, 6});
    m_ = {m, CALL(bid, 0), extent("rows", m, tiles > 3 ? tiles / 2 : tiles)};
    n_ = {n, CALL(bid, 1), extent("columns", n, tiles > 3 ? 2 : 1)};
  }

  void choose_grid() {
    const std::string how =
        choose_.among("grid", is_free_ ? 60 : 90, {"two axes", "flat", "flat, and backward"});
    is_flat_ = how != "two axes";
    if (!is_flat_) return;
    const Term across = variable("one") * n_.tiles(),
               block = how == "flat" ? CALL(bid, 0) : CALL(num_blocks, 0) - 1 - CALL(bid, 0);
    m_.index = script_.let("i", CALL(floordiv, block, across));
    n_.index = script_.let("j", block % across);
  }

  void program() {
    acc_ = script_.let("acc", choose_.chance("loaded accumulator", 10)
                                  ? operands_.factors(m_, n_, sum_) + zeros(m_, n_)
                                  : zeros(m_, n_));
    const int loops = choose_.number("loops", 80, {1, 2, 2, 3});
    for (int i = 0; i < loops && operands_.arguments.size() < most_tensors / 3; ++i) {
      const Choices::Scope scope(choose_, fmt::format("loop {}", i));
      product_loop();
    }
    totals();
    epilogue();
  }

  Term zeros(const Side& rows, const Side& columns) const {
    return CALL(zeros, Shape{rows.size, columns.size}, sum_);
  }
  static Side once(int64_t size) { return {size, constant(0), size}; }
  static Term along_rows(const Term& x, bool sums) {
    const auto keep = VERBATIM(tj::ReduceOptions, {.keepdims = true});
    return sums ? CALL(sum, x, 1, keep) : CALL(max, x, 1, keep);
  }
  /// Brings a product back to the size of an operand.
  static Term small(const Term& x, DType dtype) { return cast(cast(x, tj::i32) & 3, dtype); }
  /// For adding to the accumulator, which a later fp8 product would round if it grew large.
  Term modest(const Term& x) const { return cast(is_fp8(a_) ? cast(x, tj::i32) & 63 : x, sum_); }
  static Term mma(const Term& a, const Term& b, const Term& sums) { return CALL(mma, a, b, sums); }

  /// Calls `body` once, inside some control flow, with a counter that stays below `trips`.
  void control(int trips, const Script::Body& body) {
    const std::string how = choose_.among(
        "control", 45,
        {"counted", "constant", "no trips", "by block", "stepped", "backward", "nested", "taps",
         "unrolled", "unrolled inside", "under a branch", "branch inside", "while", "no loop"});
    const Term zero = constant(0), count = variable("one") * trips, block = m_.index + n_.index;
    const auto loop = [&](const Term& stop, const Script::Body& inside) {
      script_.range(zero, stop, 1, inside);
    };
    const int half = (trips + 1) / 2;
    if (how == "counted") {
      const std::string ragged = choose_.among("ragged", 70, {"no", "growing", "shrinking"});
      loop(ragged == "no"        ? count
           : ragged == "growing" ? CALL(minimum, count, m_.index + 1)
                                 : count - n_.index * 2,
           body);
    }
    if (how == "constant") loop(constant(trips), body);
    if (how == "no trips") loop(count - trips, body);
    if (how == "by block") loop((block * 3 + 2) % (trips + 1), body);
    if (how == "stepped") script_.range(block % 2, count, 2, body);
    if (how == "backward") loop(count, [&](const Term& j) { body(count - 1 - j); });
    if (how == "nested")
      loop(variable("one") * 2, [&](const Term& i) {
        loop(constant(half), [&](const Term& j) { body(i * half + j); });
      });
    if (how == "taps" || how == "unrolled" || how == "unrolled inside") copies_ = 2;
    if (how == "taps")
      script_.unrolled(2, [&](const Term& u) {
        loop(variable("one") * half, [&](const Term& j) { body(u * half + j); });
      });
    if (how == "unrolled") script_.unrolled(2, body);
    if (how == "unrolled inside")
      loop(variable("one") * half,
           [&](const Term& j) { script_.unrolled(2, [&](const Term& u) { body(j * 2 + u); }); });
    if (how == "under a branch") script_.if_then(block % 3 < 2, [&] { loop(count, body); });
    if (how == "branch inside")
      loop(count, [&](const Term& j) { script_.if_then((j + block) % 3 > 0, [&] { body(j); }); });
    if (how == "while") script_.while_below(count, body);
    if (how == "no loop") body(zero);
  }

  void product_loop() {
    const int trips = choose_.number("trips", 30, {4, 1, 2, 3, 7});
    const int64_t k_extent = extent("depth", depth_, trips), m = m_.size, n = n_.size,
                  before = operands_.bytes;
    const bool is_modest = m * n <= 16384 && n * tj::size_of(a_) <= 256;
    const std::string form =
        choose_.among("form", 20,
                      {"plain", "rescaled", "scaled parts", "scaled parts", "side sum",
                       only_if(is_modest, "shared A"), only_if(is_modest, "carried"),
                       only_if(is_modest, "attention"), only_if(is_modest, "attention"),
                       only_if(is_modest, "attention"), only_if(is_modest, "attention"),
                       only_if(is_modest, "state"), only_if(is_modest && m >= 8, "Gram"),
                       only_if(is_modest, "recurrence"), only_if(m > 1, "batched"),
                       only_if(a_ == tj::f16, "half sums")});
    const auto loop = [&](const std::function<void(const Side&)>& body) {
      copies_ = 1;
      control(trips, [&](const Term& j) { body({depth_, j, k_extent}); });
      operands_.bytes += (copies_ - 1) * (operands_.bytes - before);
    };
    if (form == "attention") return attention(loop);
    const auto a_of = [&](const Side& k) { return operands_.operand("a", m_, k, a_); };
    const auto b_of = [&](const Side& k, const char* name = "b") {
      return operands_.operand(name, k, n_, b_, true);
    };

    std::optional<Term> extra;
    if (form == "side sum") extra = script_.let("squares", zeros(m_, once(1)));
    if (form == "shared A") extra = script_.let("second", zeros(m_, n_));
    if (form == "half sums") extra = script_.let("half", CALL(zeros, Shape{m, n}, tj::f16));
    if (form == "carried")
      extra = script_.let("held", operands_.operand("first", m_, once(depth_), a_));
    if (form == "state") extra = script_.let("state", zeros(once(depth_), n_));
    loop([&](const Side& k) {
      const Side trip = {1, k.index, k.tiles()};
      if (form == "state") { // linear attention
        const Term q = a_of(k),
                   keys = operands_.operand("keys", k, m_.size < 16 ? once(16) : m_, a_, true);
        script_.assign(acc_, mma(q, small(*extra, b_), acc_));
        const Term v = operands_.operand(
            "v", {std::max<int64_t>(m, 16), k.index, std::max<int64_t>(m, 16) * trips}, n_, b_);
        return script_.assign(*extra, mma(keys, v, *extra));
      }
      if (form == "recurrence") {
        const Term w = operands_.operand("w", {n, k.index, n * trips}, n_, b_, true);
        return script_.assign(acc_, mma(small(acc_ + k.index + row(n), a_), w, zeros(m_, n_)));
      }
      const Term a = a_of(k);
      if (form == "Gram") {
        const Term square = script_.let("gram", mma(a, CALL(transpose, a), zeros(m_, m_)));
        script_.assign(acc_, acc_ + modest(along_rows(square * cast(row(m) & 1, sum_), true)));
      }
      const Term b = b_of(k);
      if (form == "rescaled")
        return script_.assign(acc_, mma(a, b, acc_ * operands_.factors(m_, trip, sum_)));
      if (form == "half sums") return script_.assign(*extra, mma(a, b, *extra));
      if (form == "batched")
        return script_.assign(
            acc_, reshaped(mma(reshaped(a, {2, m / 2, depth_}), b, reshaped(acc_, {2, m / 2, n})),
                           {m, n}));
      if (form == "scaled parts") {
        const Term part = script_.let("part", mma(a, b, zeros(m_, n_))),
                   by_rows = operands_.factors(m_, trip, sum_);
        const Term scale =
            by_rows *
            operands_.factors(trip, choose_.chance("column scales", 40) ? n_ : once(1), sum_);
        return script_.assign(acc_, is_float(sum_) && choose_.chance("fma", 40)
                                        ? CALL(fma, part, scale, acc_)
                                        : acc_ + part * scale);
      }
      const Term& left = form == "carried" ? *extra : a;
      script_.assign(acc_, choose_.chance("added afterwards", 15)
                               ? acc_ + mma(left, b, zeros(m_, n_))
                               : mma(left, b, acc_));
      if (form == "carried") script_.assign(*extra, a);
      if (form == "side sum")
        script_.assign(*extra, *extra + along_rows(cast(a, sum_) * cast(a, sum_), true));
      if (form == "shared A") script_.assign(*extra, mma(a, b_of(k, "c"), *extra));
      if (choose_.chance("store on each trip", 8))
        store(operands_.output(m_.extent, n_.tiles() * n * (trips + 1), sum_), m_.index,
              k.index * n_.tiles() + n_.index, acc_, m, n);
    });
    if (extra && form != "carried" && form != "state") script_.assign(acc_, acc_ - modest(*extra));
  }

  /// A running maximum, and weights that follow from it exactly.
  void attention(const std::function<void(const std::function<void(const Side&)>&)>& loop) {
    const std::string more = choose_.among(
        "attention", 35, {"two products", "two parts of a head", "two results", "values are keys"});
    const Side head = more == "values are keys" ? n_ : once(choose_.number("head", 50, {64, 32}));
    const Term q = operands_.operand("q", m_, head, a_);
    std::optional<Term> extra;
    if (more == "two parts of a head") extra = operands_.operand("r", m_, once(32), a_);
    if (more == "two results") extra = script_.let("second", zeros(m_, once(32)));
    const Term top = script_.let("top", zeros(m_, once(1))), total = script_.let("total", top);
    loop([&](const Side& k) {
      const Term keys = operands_.operand("keys", k, head, b_);
      const Term s = script_.let("s", mma(q, CALL(transpose, keys), zeros(m_, k)));
      if (more == "two parts of a head")
        script_.assign(s, mma(*extra, operands_.operand("rest", once(32), k, b_, true), s));
      const std::string mask = choose_.among("mask", 50, {"none", "always", "on some trips"});
      const auto apply = [&] {
        script_.assign(
            s, CALL(where, k.start() + row(k.size) < m_.start() + column(m_.size) + 9, s, -7));
      };
      if (mask == "always") apply();
      if (mask == "on some trips") script_.if_then(k.index > m_.index, apply);
      const Term next = script_.let("next", CALL(maximum, top, along_rows(s, false))),
                 decay = script_.let("decay", cast((cast(next - top, tj::i32) & 1) * -2 + 1, sum_)),
                 p = script_.let("p", small(s - next, sum_));
      script_.assign(total, total * decay + along_rows(p, true));
      script_.assign(top, next);
      const Term v = more == "values are keys" ? keys : operands_.operand("v", k, n_, b_);
      script_.assign(acc_, mma(cast(p, a_), v, acc_ * decay));
      if (more == "two results")
        script_.assign(*extra,
                       mma(cast(p, a_), operands_.operand("w", k, once(32), b_), *extra * decay));
    });
    const Term rest = more == "two results" ? total + along_rows(*extra, true) : total;
    script_.assign(acc_, acc_ + modest(rest));
  }

  void store(const ViewTerm& out, const Term& i, const Term& j, const Term& tile, int64_t rows,
             int64_t columns) {
    script_.add(CALL(store, out, Terms{CALL(bid, 2), i, j}, reshaped(tile, {1, rows, columns})));
  }

  /// What lies past the tensors' edges counts too, so it is made to differ from zero.
  void totals() {
    const std::string how =
        choose_.among("totals", is_free_ ? 60 : 92, {"none", "least of all", "sum of each row"});
    if (how == "none") return;
    const Choices::Scope scope(choose_, "totals");
    const Term x = cast(acc_, tj::i32) - 3, replica = CALL(bid, 2), zero = constant(0);
    const ViewTerm out = operands_.output(m_.extent, 1, tj::i32);
    const Term atomic =
        how == "least of all"
            ? CALL(atomic_min, out, Terms{replica, zero, zero}, CALL(min, x))
            : CALL(atomic_add, out, Terms{replica, m_.start() + column(m_.size), zero},
                   along_rows(x, true));
    script_.add({atomic.text, atomic.trace});
  }

  void epilogue() {
    const int64_t m = m_.size, n = n_.size;
    const std::string how =
        choose_.among("store", 45,
                      {"plain", "two axes", "two axes", "transposed", "scattered", "sliced",
                       "atomic", "row sums", "in place"});
    const DType dtype = how == "atomic" || how == "row sums" ? sum_
                        : is_float(sum_) ? choose_.dtype("output", 35, {sum_, tj::f16, tj::bf16})
                                         : choose_.dtype("output", 70, {tj::i32, tj::i8});
    const std::string work =
        choose_.among("epilogue", 45,
                      {"none", "bias", "residual", "residual", "less the row's largest",
                       only_if(m * n <= 16384 && n * tj::size_of(a_) <= 256, "product")});
    Term y = acc_;
    if (work == "bias") y = CALL(maximum, y + operands_.factors(once(1), n_, sum_), -9);
    if (work == "residual") y = y + cast(operands_.factors(m_, n_, dtype), sum_);
    if (work == "less the row's largest") y = y - along_rows(y, false);
    if (work == "product")
      y = mma(small(y, a_), operands_.operand("last", once(n), n_, b_, true), zeros(m_, n_));
    y = script_.let("y", cast(y, dtype));

    const Term replica = CALL(bid, 2), &i = m_.index, &j = n_.index;
    for (const ViewTerm& neighbour : operands_.neighbours)
      script_.add(CALL(store, neighbour, Terms{replica, i, j}, 1));
    if (how == "two axes")
      return script_.add(CALL(store, operands_.output(m * m_.tiles(), n_.extent, dtype, true),
                              Terms{replica * m_.tiles() + i, j}, y));
    if (how == "transposed")
      return store(operands_.output(n_.extent, m_.extent, dtype), j, i, CALL(transpose, y), n, m);
    if (how == "row sums")
      return store(operands_.output(m_.extent, n_.tiles(), dtype), i, j, along_rows(y, true), m, 1);
    const ViewTerm out = operands_.output(m_.extent, n_.extent, dtype);
    const Term columns = n_.start() + row(n);
    if (how == "scattered") {
      const Term rows = load(operands_.input({m_.extent}, tj::i32, {0, 0, true}), {i}, {m}, -1);
      return script_.add(CALL(scatter, out, Terms{replica, reshaped(rows, {m, 1}), columns}, y));
    }
    if (how == "atomic") {
      const Term sum = CALL(atomic_add, out, Terms{replica, column(m), columns}, y,
                            VERBATIM(tj::AtomicOptions, {.order = tj::MemoryOrder::relaxed}));
      return script_.add({sum.text, sum.trace});
    }
    if (how == "in place") y = y + reshaped(load(out, {replica, i, j}, {1, m, n}), {m, n});
    store(how == "sliced" ? slice(out, 1, variable("one"), constant(m_.extent)) : out, i, j,
          cast(y, dtype), m, n);
  }

  const Recipe& recipe_;
  Choices choose_;
  bool is_free_ = false, is_flat_ = false;
  Script script_;
  Operands operands_;
  tj::KernelOptions options_;
  DType a_ = {}, b_ = {}, sum_ = {};
  Side m_ = {}, n_ = {};
  int64_t depth_ = 0;
  int copies_ = 1; ///< of the present loop's body in the trace
  Term acc_;
};

} // namespace

Trial product_trial(const Recipe& recipe, tj::Device on, Record* record) {
  Record unused;
  return ProductGenerator(recipe, on, record ? *record : unused)
      .trial(std::make_index_sequence<most_tensors>());
}

} // namespace fuzz
