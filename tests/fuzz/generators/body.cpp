#include "fuzz/generators/body.h"

#include <fmt/ranges.h>
#include <functional>
#include <numeric>

namespace fuzz {
namespace {

using tj::Tile;

bool is_float(const Tile& x) { return x.dtype() >= tj::f8e4m3; }

/// A tile, and the expression that made it.
struct Term {
  Tile tile;
  std::string text;
};

#define TERM(expression, ...)                                                                      \
  Term { expression, fmt::format(__VA_ARGS__) }

Term cast(const Term& x, tj::DType dtype) {
  return x.tile.dtype() == dtype
             ? x
             : TERM(tj::astype(x.tile, dtype), "astype({}, {})", x.text, tj::name_of(dtype));
}

/// Integers so small that floats sum them exactly, in any order.
Term small(const Term& x, tj::DType dtype) {
  return cast(TERM(tj::astype(x.tile, tj::i32) & 3, "(astype({}, i32) & 3)", x.text), dtype);
}

class Generator {
public:
  Generator(const Program& program, const Views& views)
      : program_(program), views_(views), shape_{program.rows, program.columns} {
    indices_ = {{tj::bid(0), "bid(0)"}, {tj::bid(1), "bid(1)"}, {views.scalar, "scalar"}};
    define(0, TERM(tj::load(views.inputs[0], {tj::bid(0), tj::bid(1)}, shape_),
                   "load(in0, {{bid(0), bid(1)}}, {})", shape_));
    steps(0, 3 + Dice(program.seed).below(10));
    for (size_t i = 0; i < 2; ++i) {
      const Term& last = pool_[pool_.size() - 1 - std::min(i, pool_.size() - 1)];
      store(views.outputs[i], fmt::format("out{}", i),
            i == 0 || last.tile.rank() != 2 ? whole(last) : last);
    }
  }

  Listing listing;

private:
  template <class... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
    listing.text +=
        std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void define(int id, const Term& term) {
    pool_.push_back({term.tile, fmt::format("t{}", id)});
    line("Tile t{} = {};", id, term.text);
  }

  void store(const tj::View& view, const std::string& name, const Term& term) {
    const Term value = cast(term, view.dtype());
    line("store({}, {{bid(0), bid(1)}}, {});", name, value.text);
    tj::store(view, {tj::bid(0), tj::bid(1)}, value.tile);
  }

  Term any() { return dice_.one_in(2) ? pool_.back() : pool_[dice_.below(std::ssize(pool_))]; }

  Term whole(const Term& x) const {
    return x.tile.shape() == shape_
               ? x
               : TERM(tj::broadcast_to(x.tile, shape_), "broadcast_to({}, {})", x.text, shape_);
  }

  Term index(int axis) {
    const Term base = indices_[dice_.one_in(2)   ? axis
                               : dice_.one_in(2) ? indices_.size() - 1
                                                 : dice_.below(std::ssize(indices_))];
    const int factor = dice_.pick({1, 1, 1, 1, 0, 2, 8}),
              offset = dice_.pick({0, 0, 0, 0, 1, -1, 3});
    return factor == 1 && offset == 0
               ? base
               : TERM(base.tile * factor + offset, "{} * {} + {}", base.text, factor, offset);
  }

  Term load(const tj::Shape& shape, int input) {
    const Term i = index(0), j = index(1);
    const std::vector<int> order = dice_.one_in(5) ? std::vector{1, 0} : std::vector<int>();
    const tj::LoadOptions options = {.padding = dice_.one_in(4) ? 1 : 0,
                                     .order = order,
                                     .eviction = tj::Eviction(program_.seed / 2 % 3)};
    const bool by_element = dice_.one_in(5);
    return TERM((by_element ? tj::load_at : tj::load)(views_.inputs[input], {i.tile, j.tile}, shape,
                                                      options, {}),
                "load{}(in{}, {{{}, {}}}, {}, {{{}, {}, {{}}, Eviction({})}})",
                by_element ? "_at" : "", input, i.text, j.text, shape, options.padding.bits, order,
                static_cast<int>(options.eviction));
  }

  /// One window at a few small offsets.
  Term stencil(int input) {
    const Term i = index(0), j = index(1);
    const int step = dice_.pick({1, 16, 16});
    Term total = TERM(tj::zeros(shape_, tj::i32), "zeros({}, i32)", shape_);
    for (int taps = 2 + dice_.below(3); taps > 0; --taps) {
      const int y = dice_.pick({0, 0, 1, -4}), x = dice_.pick({0, 0, 1, -1, -3, 4}),
                padding = dice_.one_in(6);
      const Term tap =
          cast(TERM(tj::load_at(views_.inputs[input], {i.tile * step + y, j.tile * step + x},
                                shape_, {.padding = padding}),
                    "load_at(in{0}, {{{1} * {3} + {4}, {2} * {3} + {5}}}, {6}, {{{7}}})", input,
                    i.text, j.text, step, y, x, shape_, padding),
               tj::i32);
      total = TERM(total.tile * 3 + tap.tile, "({} * 3 + {})", total.text, tap.text);
    }
    return total;
  }

  Term source() {
    const int input = dice_.below(3), kind = dice_.below(8);
    if (kind >= 3 && kind < 5 && program_.seed % 4 == 2) return stencil(input);
    if (kind < 5)
      return load(
          dice_.pick<tj::Shape>({shape_, shape_, shape_, {1, shape_[1]}, {shape_[0], 1}, {}}),
          input);
    if (kind == 5)
      return TERM(tj::arange(shape_[1]) + tj::bid(1), "arange({}) + bid(1)", shape_[1]);
    const Term row = cast(any(), tj::i32), start = index(1), mask = cast(any(), tj::bool_);
    return TERM(tj::gather(views_.inputs[input], {row.tile % 7, start.tile + tj::arange(shape_[1])},
                           {.mask = mask.tile}),
                "gather(in{}, {{{} % 7, {} + arange({})}}, {{.mask = {}}})", input, row.text,
                start.text, shape_[1], mask.text);
  }

  /// Odd seeds go without, so that the programs which tests name by seed stay as they are.
  bool has_rare_words() const { return program_.seed % 2 == 0; }

  /// The operations on bits and the roundings, which are exact on every device.
  Term exact_word() {
    const Term a = any(), b = cast(any(), a.tile.dtype()),
               word = cast(a, dice_.pick({tj::i8, tj::u32, tj::i64}));
    switch (dice_.below(6)) {
    case 0: return TERM(tj::round(a.tile), "round({})", a.text);
    case 1: return TERM(tj::clamp(a.tile, b.tile, 1), "clamp({}, {}, 1)", a.text, b.text);
    case 2: return TERM(tj::popcount(word.tile), "popcount({})", word.text);
    case 3: return TERM(tj::umulhi(word.tile, ~word.tile), "umulhi({0}, ~{0})", word.text);
    case 4: return TERM(tj::isinf(a.tile), "isinf({})", a.text);
    default:
      const tj::DType to = dice_.pick({tj::f8e4m3, tj::f16, tj::bf16, tj::f32});
      const int mode = dice_.below(4);
      return TERM(tj::astype(a.tile, to, {tj::Rounding(mode)}), "astype({}, {}, {{Rounding({})}})",
                  a.text, tj::name_of(to), mode);
    }
  }

  /// Devices may differ in a function's last bits. But it gets only a few arguments, and none of
  /// their results is near a tie of the rounding that follows.
  Term rounded_function(const Term& a) {
    const Term x = TERM((a.tile - 1) * views_.step, "({} - 1) * {}", a.text, views_.step);
#define APPLY(function) TERM(tj::function(x.tile), #function "({})", x.text)
    const bool flag = dice_.one_in(2);
    const Term y = dice_.pick<std::function<Term()>>({
        [&] { return APPLY(sigmoid); },
        [&] { return APPLY(silu); },
        [&] { return TERM(tj::gelu(x.tile, {flag}), "gelu({}, {{{}}})", x.text, flag); },
        [&] { return flag ? APPLY(log1p) : APPLY(expm1); },
        [&] { return flag ? APPLY(asin) : APPLY(acos); },
        [&] { return flag ? APPLY(atan) : APPLY(erf); },
        [&] { return flag ? APPLY(exp) : APPLY(tanh); },
    })();
#undef APPLY
    return TERM(tj::round(y.tile * 32), "round({} * 32)", y.text);
  }

  /// The greatest of each counter's four numbers.
  Term random_numbers() {
    const Term a = whole(any()), bits = cast(a, tj::i32), few = small(a, tj::i32);
    const auto greatest = [](const char* name, auto draw, const Term& counter) {
      return TERM(tj::max(draw(7, tj::expand_dims(counter.tile, 2)), 2),
                  "max({}(7, expand_dims({}, 2)), 2)", name, counter.text);
    };
    if (dice_.one_in(3)) return greatest("random_bits4", tj::random_bits4, bits);
    if (dice_.one_in(2)) return greatest("random_uniform4", tj::random_uniform4, bits);
    const Term normal = greatest("random_normal4", tj::random_normal4, few);
    return TERM(tj::round(normal.tile * 32), "round({} * 32)", normal.text);
  }

  Term library_word() {
    const int kind = dice_.below(5);
    if (kind == 0 && shape_[0] * shape_[1] <= 4096) return random_numbers();
    const tj::DType dtype = dice_.pick({tj::f16, tj::bf16, tj::f32, tj::f64});
    if (kind != 1) return rounded_function(small(any(), dtype));
    // From an integer, since the sign of a NaN is not defined.
    const Term a = cast(any(), dtype), sign = cast(cast(any(), tj::i8), dtype);
    return TERM(tj::copysign(a.tile, sign.tile), "copysign({}, {})", a.text, sign.text);
  }

  Term elementwise() {
    if (program_.uses_library() && !dice_.one_in(4)) return library_word();
    if (has_rare_words() && dice_.one_in(4)) return exact_word();
    const Term a = any(), b = cast(any(), a.tile.dtype());
    const Tile &x = a.tile, &y = b.tile;
    switch (dice_.below(10)) {
    case 0: return TERM(x - y, "{} - {}", a.text, b.text);
    case 1: return TERM(x * y, "{} * {}", a.text, b.text);
    case 2:
      return TERM(x / tj::where(y == 0, 1, y), "{0} / where({1} == 0, 1, {1})", a.text, b.text);
    case 3: return TERM(tj::maximum(x, y), "maximum({}, {})", a.text, b.text);
    case 4: return TERM(tj::where(x < y, x, y), "where({0} < {1}, {0}, {1})", a.text, b.text);
    case 5:
      return is_float(x) ? TERM(tj::fma(x, y, x), "fma({0}, {1}, {0})", a.text, b.text)
                         : TERM(x >> y ^ y, "{0} >> {1} ^ {1}", a.text, b.text);
    case 6:
      return is_float(x) ? TERM(tj::sqrt(tj::abs(x)), "sqrt(abs({}))", a.text)
                         : TERM(tj::mod(x, 5), "mod({}, 5)", a.text);
    case 7: return cast(a, dice_.dtype());
    default: return TERM(x + y, "{} + {}", a.text, b.text);
    }
  }

  /// Ranks or counts the elements of a tile.
  Term rank() {
    const Term a = whole(any()), word = cast(a, dice_.pick({tj::i8, tj::u32, tj::i64}));
    const int axis = dice_.below(2), kind = dice_.below(4);
    const bool flag = dice_.one_in(2);
    constexpr int most_bins = 8192;
    if (shape_[1] > most_bins) return cast(a, tj::i32);
    if (kind == 0 || shape_[0] * shape_[1] > 4096)
      return TERM(tj::histogram(word.tile, shape_[1]), "histogram({}, {})", word.text, shape_[1]);
    if (kind == 1)
      return TERM(tj::sort(a.tile, axis, {flag}), "sort({}, {}, {{{}}})", a.text, axis, flag);
    const int64_t k = 1 + dice_.below(static_cast<int>(std::min<int64_t>(shape_[axis], 6)));
    return TERM(tj::sum(tj::topk(a.tile, k, axis).indices, axis, {true}),
                "sum(topk({0}, {1}, {2}).indices, {2}, {{true}})", a.text, k, axis);
  }

  Term combine() {
    if (has_rare_words() && dice_.one_in(4)) return rank();
    const Term a = whole(any()), exact = is_float(a.tile) ? small(a, tj::f32) : a;
    const int axis = dice_.pick({0, 1, 1});
    const bool flag = dice_.one_in(2);
    const tj::ReduceOptions keep = {.keepdims = true, .propagate_nan = flag};
    switch (dice_.below(7)) {
    case 0:
      return TERM(tj::max(a.tile, axis, keep), "max({}, {}, {{true, {}}})", a.text, axis, flag);
    case 1:
      return TERM(tj::argmin(a.tile, axis, keep), "argmin({}, {}, {{true, {}}})", a.text, axis,
                  flag);
    case 2: return TERM(tj::sum(exact.tile), "sum({})", exact.text);
    case 3:
      return TERM(tj::cumsum(exact.tile, axis, {flag}), "cumsum({}, {}, {{{}}})", exact.text, axis,
                  flag);
    case 4:
      if (shape_[axis] <= 16)
        return TERM(tj::argsort(a.tile, axis, {flag}), "argsort({}, {}, {{{}}})", a.text, axis,
                    flag);
      [[fallthrough]];
    default:
      return TERM(tj::sum(exact.tile, axis, keep), "sum({}, {}, {{true}})", exact.text, axis);
    }
  }

  /// Moves elements, or their bits, along an axis.
  Term shuffle() {
    const Term a = whole(any()), word = cast(a, tj::i16);
    const int axis = dice_.below(2), format = dice_.below(3);
    switch (dice_.below(4)) {
    case 0: return TERM(tj::flip(a.tile, axis), "flip({}, {})", a.text, axis);
    case 1: {
      const Term places = cast(whole(any()), tj::i8);
      return TERM(tj::take_along(a.tile, places.tile, axis), "take_along({}, {}, {})", a.text,
                  places.text, axis);
    }
    case 2:
      return TERM(tj::bitcast(tj::bitcast(word.tile, tj::u8) + 1, tj::i16),
                  "bitcast(bitcast({}, u8) + 1, i16)", word.text);
    default:
      return TERM(
          tj::sum(tj::unpack(tj::expand_dims(word.tile, 2), tj::Packed(format), tj::f32), 2),
          "sum(unpack(expand_dims({}, 2), Packed({}), f32), 2)", word.text, format);
    }
  }

  Term rearrange() {
    if (has_rare_words() && dice_.one_in(3)) return shuffle();
    const Term a = whole(any()), place = index(0);
    const int axis = dice_.below(2);
    tj::Shape half = shape_;
    half[axis] /= 2;
    tj::Shape rest = shape_;
    rest[axis] -= half[axis];
    const int kind = dice_.below(half[axis] ? 5 : 3);
    if (kind == 0)
      return TERM(tj::shift(a.tile, axis, place.tile), "shift({}, {}, {})", a.text, axis,
                  place.text);
    if (kind < 3) {
      const tj::Shape split = {std::gcd(shape_[0], 3 << dice_.below(5)), -1,
                               std::gcd(shape_[1], 5 << dice_.below(7))};
      const auto axes = dice_.pick<std::vector<int>>({{2, 1, 0}, {0, 2, 1}, {1, 0, 2}, {2, 0, 1}});
      return TERM(tj::reshape(tj::permute(tj::reshape(a.tile, split), axes), shape_),
                  "reshape(permute(reshape({}, {}), {}), {})", a.text, split, axes, shape_);
    }
    const Term part = TERM(tj::extract(a.tile, {place.tile % 2, 0}, half),
                           "extract({}, {{({}) % 2, 0}}, {})", a.text, place.text, half);
    if (kind == 3)
      return TERM(tj::insert(a.tile, {0, 0}, part.tile), "insert({}, {{0, 0}}, {})", a.text,
                  part.text);
    const Term other = cast(load(rest, 1), a.tile.dtype());
    return TERM(tj::cat(part.tile, other.tile, axis), "cat({}, {}, {})", part.text, other.text,
                axis);
  }

  /// Inputs 1 and 2 share a type and hold small integers, so their products are exact too.
  Term multiply() {
    const tj::DType given = views_.inputs[1].dtype(), dtype = given == tj::bool_ ? tj::i8 : given;
    const bool chained = dice_.one_in(4) && shape_[1] <= 64;
    const int64_t k = chained            ? shape_[1]
                      : has_rare_words() ? dice_.pick({5, 24, 48, 64})
                                         : dice_.pick({4, 16, 32, 64});
    const Term a = chained ? small(whole(any()), dtype) : cast(load({shape_[0], k}, 1), dtype),
               b = cast(load({k, shape_[1]}, 2), dtype);
    const tj::DType sum = dtype >= tj::f8e4m3      ? std::max(dtype, tj::f32)
                          : tj::size_of(dtype) < 4 ? tj::i32
                                                   : dtype;
    if (program_.uses_library() && dice_.one_in(3))
      return TERM(tj::mma(a.tile, b.tile) + 0, "mma({}, {}) + 0", a.text, b.text);
    const Term acc = dice_.one_in(2)
                         ? TERM(tj::zeros(shape_, sum), "zeros({}, {})", shape_, tj::name_of(sum))
                         : small(whole(any()), sum);
    return TERM(tj::mma(a.tile, b.tile, acc.tile) + 0, "mma({}, {}, {}) + 0", a.text, b.text,
                acc.text);
  }

  /// Sets the first row of the block's own tile of scratch, adds to it, and reads it back.
  Term through_atomics() {
    const Term more = small(whole(any()), views_.scratch.dtype());
    const Term row = TERM(tj::bid(0) * shape_[0], "bid(0) * {}", shape_[0]),
               columns = TERM(tj::bid(1) * shape_[1] + tj::arange(shape_[1]),
                              "bid(1) * {0} + arange({0})", shape_[1]);
    line("atomic_store(scratch, {{{}, {}}}, 2);", row.text, columns.text);
    tj::atomic_store(views_.scratch, {row.tile, columns.tile}, 2);
    line("atomic_store_add(scratch, {{bid(0), bid(1)}}, {});", more.text);
    tj::atomic_store_add(views_.scratch, {tj::bid(0), tj::bid(1)}, more.tile);
    return TERM(tj::atomic_load(views_.scratch, {row.tile, columns.tile}),
                "atomic_load(scratch, {{{}, {}}})", row.text, columns.text);
  }

  /// The block writes its own tile of scratch, and reads it back as it was or mirrored.
  Term through_memory() {
    store(views_.scratch, "scratch", whole(any()));
    if (has_rare_words() && tj::size_of(views_.scratch.dtype()) > 1 &&
        views_.scratch.dtype() != tj::tf32 && dice_.one_in(2))
      return through_atomics();
    if (dice_.one_in(2))
      return TERM(tj::load(views_.scratch, {tj::bid(0), tj::bid(1)}, shape_),
                  "load(scratch, {{bid(0), bid(1)}}, {})", shape_);
    return TERM(tj::gather(views_.scratch, {tj::bid(0) * shape_[0], (tj::bid(1) + 1) * shape_[1] -
                                                                        1 - tj::arange(shape_[1])}),
                "gather(scratch, {{bid(0) * {0}, (bid(1) + 1) * {1} - 1 - arange({1})}})",
                shape_[0], shape_[1]);
  }

  void count() {
    const Term bin = cast(any(), tj::i32);
    const bool relaxed = dice_.one_in(2);
    line("atomic_add(counts, {{{} & 63}}, 1, {{.order = {}}});", bin.text,
         relaxed ? "relaxed" : "acq_rel");
    tj::atomic_add(views_.counts, {bin.tile & 63}, 1,
                   {.order = relaxed ? tj::MemoryOrder::relaxed : tj::MemoryOrder::acq_rel});
  }

  void region(int id) {
    define(id, whole(any()));
    const size_t carried = pool_.size() - 1;
    const int kind = dice_.below(4), length = 1 + dice_.below(3),
              trips = dice_.pick({0, 1, 2, 3, 5});
    const Term bound = dice_.one_in(3) ? TERM(tj::bid(0) % 3, "bid(0) % 3")
                                       : TERM(views_.scalar * 0 + trips, "{}", trips);
    const int exit = has_rare_words() ? dice_.below(6) : 3, on = dice_.below(3);
    const auto body = [&](const std::string& header) {
      line("{} {{", header);
      ++depth_;
      steps(id, length);
      if (exit < (kind == 0 ? 1 : 3)) {
        const Term place = indices_.back();
        line("{}_if({} % 3 == {});", std::array{"return", "break", "continue"}[exit], place.text,
             on);
        std::array{tj::return_if, tj::break_if, tj::continue_if}[exit](place.tile % 3 == on);
      }
      const Term next = cast(pool_.back(), pool_[carried].tile.dtype());
      line("t{0} = astype(t{0} + {1}, t{0}.dtype());", id, next.text);
      pool_[carried].tile = tj::astype(pool_[carried].tile + next.tile, next.tile.dtype());
      pool_.resize(carried + 1);
      --depth_;
      line("}}");
    };
    if (kind == 0)
      return tj::if_then(bound.tile > 0, [&] { body(fmt::format("if_then({} > 0)", bound.text)); });
    if (kind == 1) {
      Tile left = bound.tile;
      return tj::while_loop([&] { return (left -= 1) >= 0; },
                            [&] { body(fmt::format("while_loop({} times)", bound.text)); });
    }
    for (const Tile i : tj::range(bound.tile)) {
      indices_.push_back({i, fmt::format("i{}", id)});
      body(fmt::format("for (Tile i{} : range({}))", id, bound.text));
      indices_.pop_back();
    }
  }

  void steps(int parent, int length) {
    const bool can_multiply = shape_[0] <= 128 && shape_[1] <= 128 && program_.grid_rows < 100;
    for (int id = parent * 16 + 1; id <= parent * 16 + length; ++id) {
      if (program_.skipped.contains(id)) continue;
      listing.steps.push_back(id);
      dice_ = Dice(program_.seed << 16 | id);
      const int kind = dice_.below(20);
      if (kind < 2 && depth_ < 2)
        region(id);
      else if (kind == 2 && dice_.one_in(2))
        count();
      else if (kind == 3)
        define(id, through_memory());
      else if (kind < 6 && can_multiply && program_.seed % 3 == 0)
        define(id, multiply());
      else
        define(id, kind < 9    ? source()
                   : kind < 12 ? combine()
                   : kind < 14 ? rearrange()
                               : elementwise());
    }
  }

  const Program& program_;
  const Views& views_;
  tj::Shape shape_;
  Dice dice_{0};
  std::vector<Term> pool_, indices_;
  size_t depth_ = 0;
};

} // namespace

Listing trace_body(const Program& program, const Views& views) {
  return Generator(program, views).listing;
}

} // namespace fuzz
