#include "support/testing.h"

#include <bit>
#include <numbers>

namespace {

using namespace test;
using tj::Tiles;

/// Many functions in one kernel: row i of the result is function i of (a, b).
template <class Case, size_t N>
std::vector<Numbers> rows(const Case (&cases)[N], const Tensor& a, const Tensor& b,
                          tj::DType result) {
  const Tensor out = poisoned({N, a.size()}, result);
  run(
      {1},
      [&](View x, View y, View out) {
        for (size_t i = 0; i < N; ++i)
          tj::store(
              out, {i, 0},
              tj::expand_dims(
                  cases[i].on_tiles(tj::load(x, {0}, a.shape()), tj::load(y, {0}, a.shape())), 0));
      },
      a, b, out);
  std::vector<Numbers> found;
  for (int64_t i = 0; i < out.shape(0); ++i) found.push_back(numbers(out.slice(0, i, i + 1)));
  return found;
}

struct FloatCase {
  const char* name;
  Tile (*on_tiles)(const Tile&, const Tile&);
  double (*reference)(double, double);
};
#define BOTH(expression)                                                                                                                                                             \
  {                                                                                                                                                                                  \
#expression, [](const Tile& a, [[maybe_unused]] const Tile& b) { return expression; }, [](double a, [[maybe_unused]] double b) -> double { using namespace std; return expression; } \
  }
#define PAIR(tiles, host)                                                                          \
  {                                                                                                \
#tiles, [](const Tile& a,                                                                      \
               [[maybe_unused]] const Tile& b) { return tiles; }, [](double a,                     \
                                                                     [[maybe_unused]] double b)    \
                                                                       -> double { return host; }  \
  }

template <size_t N>
void check_floats(const FloatCase (&cases)[N], tj::DType dtype, double tolerance) {
  const Tensor a = random({64}, dtype, -1.4, 1.4), b = random({64}, dtype, 0.3, 3);
  const Numbers x = numbers(a), y = numbers(b);
  const std::vector<Numbers> found = rows(cases, a, b, dtype);
  for (size_t i = 0; i < N; ++i) {
    INFO(std::string(cases[i].name), " in ", dtype);
    CHECK(mismatch(found[i],
                   generate(64, [&](int64_t j) { return cases[i].reference(x[j], y[j]); }),
                   tolerance) == "");
  }
}

TEST_CASE("float functions agree with the C library") {
  const FloatCase cases[] = {
      BOTH(a + b),
      BOTH(a - b),
      BOTH(a * b),
      BOTH(a / b),
      BOTH(-a),
      BOTH(abs(a)),
      BOTH(exp(a)),
      BOTH(exp2(a)),
      BOTH(log(b + a - a)),
      BOTH(log2(abs(a))),
      BOTH(sqrt(abs(a))),
      BOTH(sin(a)),
      BOTH(cos(a)),
      BOTH(tan(a)),
      BOTH(sinh(a)),
      BOTH(cosh(a)),
      BOTH(tanh(a)),
      BOTH(erf(a)),
      BOTH(floor(a)),
      BOTH(ceil(a)),
      BOTH(asin(a / 2)),
      BOTH(acos(a / 2)),
      BOTH(atan(a)),
      BOTH(log1p(abs(a))),
      BOTH(expm1(a)),
      BOTH(copysign(b, a)),
      BOTH(isinf(b / floor(a))),
      PAIR(round(a), std::nearbyint(a)),
      PAIR(clamp(a, -1, b), std::clamp(a, -1.0, b)),
      PAIR(sigmoid(a), 1 / (1 + std::exp(-a))),
      PAIR(silu(a), a / (1 + std::exp(-a))),
      PAIR(gelu(a), a / 2 * std::erfc(-a / std::numbers::sqrt2)),
      PAIR(gelu(a, {.tanh = true}),
           a / 2 * (1 + std::tanh(0.7978845608028654 * (a + 0.044715 * a * a * a)))),
      BOTH(pow(b, a)),
      BOTH(atan2(a, b)),
      BOTH(fma(a, b, a)),
      BOTH(a < b),
      BOTH(a >= b),
      PAIR(rsqrt(abs(a)), 1 / std::sqrt(std::abs(a))),
      PAIR(a % b, std::fmod(a, b)),
      PAIR(floordiv(a, b), std::floor(a / b)),
      PAIR(cdiv(a, b), std::ceil(a / b)),
      PAIR(mod(a, b), a - b * std::floor(a / b)),
      PAIR(minimum(a, b), std::min(a, b)),
      PAIR(maximum(a, b), std::max(a, b)),
      PAIR(where(a > 0, a, b), a > 0 ? a : b)};
  check_floats(cases, tj::f64, 1e-13);
  check_floats(cases, tj::f32, 1e-6);
  check_floats(cases, tj::f16, 2e-3);
  check_floats(cases, tj::bf16, 2e-2);
}

TEST_CASE("approximate functions are close") {
  static constexpr tj::MathOptions fast = {.approx = true},
                                   fastest = {.approx = true, .flush_to_zero = true};
  const FloatCase cases[] = {PAIR(exp(a, fast), std::exp(a)),
                             PAIR(exp2(a, fastest), std::exp2(a)),
                             PAIR(log(abs(a), fast), std::log(std::abs(a))),
                             PAIR(log2(abs(a), fastest), std::log2(std::abs(a))),
                             PAIR(sin(a, fast), std::sin(a)),
                             PAIR(cos(a, fastest), std::cos(a)),
                             PAIR(tanh(a, fast), std::tanh(a)),
                             PAIR(sqrt(abs(a), fast), std::sqrt(std::abs(a))),
                             PAIR(rsqrt(abs(a), fastest), 1 / std::sqrt(std::abs(a))),
                             PAIR(div(a, b, fast), a / b)};
  check_floats(cases, tj::f32, 1e-3);
}

TEST_CASE("directed rounding brackets the exact result") {
  using enum tj::Rounding;
  for (const tj::DType dtype : {tj::f32, tj::f64}) {
    const double ulp = dtype == tj::f32 ? 0x1p-23 : 0x1p-52;
    const auto excess = [&](tj::Rounding rounding) {
      return numbers(compute(tensor({1, -1}, dtype), [&](const Tile& one) {
        const tj::MathOptions options = {.rounding = rounding};
        const Tile small = one * (ulp / 4), above = 1 + ulp * one * one;
        const auto from_one = [&](const Tile& x) { return (x - one) / ulp; };
        return tj::cat(tj::cat(from_one(tj::add(one, small, options)),
                               from_one(tj::sub(one, -small, options)), 0),
                       tj::cat(from_one(tj::fma(one, above * 0 + 1, small, options)),
                               from_one(tj::mul(one * above, above, options)), 0),
                       0);
      }));
    };
    CHECK(excess(zero) == Numbers{0, 0, 0, 0, 0, 0, 2, -2});
    CHECK(excess(up) == Numbers{1, 0, 1, 0, 1, 0, 3, -2});
    CHECK(excess(down) == Numbers{0, -1, 0, -1, 0, -1, 2, -3});
    const Tensor gaps = compute(tensor({3, 7}, dtype), [](const Tile& x) {
      return tj::div(1, x, {up}) > tj::div(1, x, {down}) && tj::sqrt(x, {up}) > tj::sqrt(x, {zero});
    });
    CHECK_VALUES(gaps, {1, 1});
  }
}

TEST_CASE("subnormals are kept, unless flushed on request") {
  const Tensor x = tensor({0x1p-140, 0x1p-126});
  CHECK_VALUES(compute(x, [](const Tile& x) { return x * 0.5; }), {0x1p-141, 0x1p-127});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::mul(x, 0.5, {.flush_to_zero = true}); }),
               {0, 0});
}

TEST_CASE("a product and a sum round twice, and fma once") {
  const Tensor x = tensor({1 + 0x1p-12});
  CHECK_VALUES(compute(x, [](const Tile& x) { return x * x - 1; }), {0x1p-11});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::fma(x, x, -1); }), {0x1p-11 + 0x1p-24});
}

TEST_CASE("round takes ties to even, and the small functions keep small digits") {
  CHECK_VALUES(compute(tensor({0.5, 1.5, -2.5, 2.6}), [](const Tile& x) { return tj::round(x); }),
               {0, 2, -2, 3});
  CHECK_VALUES(
      compute(tensor({0x1p-40}), [](const Tile& x) { return (tj::log1p(x) + tj::expm1(x)) / x; }),
      {2}, 1e-6);
  CHECK_VALUES(compute(tensor({-INFINITY, -200, 200, INFINITY}),
                       [](const Tile& x) { return tj::sigmoid(x); }),
               {0, 0, 1, 1});
}

TEST_CASE("minimum and maximum skip NaN unless asked") {
  const std::vector<Tensor> x = {tensor({NAN, 1, NAN, 2}), tensor({1, NAN, NAN, 3})};
  CHECK_VALUES(compute(x, [](const Tiles& t) { return tj::maximum(t[0], t[1]); }), {1, 1, NAN, 3});
  CHECK_VALUES(
      compute(x, [](const Tiles& t) { return tj::minimum(t[0], t[1], {.propagate_nan = true}); }),
      {NAN, NAN, NAN, 2});
  CHECK_VALUES(compute(x, [](const Tiles& t) { return tj::isnan(t[0]); }), {1, 0, 1, 0});
}

struct IntegerCase {
  const char* name;
  Tile (*on_tiles)(const Tile&, const Tile&);
  __int128 (*reference)(__int128, __int128);
};
#define INTEGER(tiles, host)                                                                       \
  {                                                                                                \
#tiles, [](const Tile& a,                                                                      \
               [[maybe_unused]] const Tile& b) { return tiles; },                                  \
                                                               [](__int128 a,                      \
                                                                  [[maybe_unused]] __int128 b)     \
                                                                    -> __int128 { return host; }   \
  }
#define SAME(expression) INTEGER(expression, expression)

TEST_CASE_TEMPLATE("integer arithmetic wraps, and division truncates", T, int8_t, int16_t, int32_t,
                   int64_t, uint8_t, uint16_t, uint32_t, uint64_t) {
  const IntegerCase cases[] = {
      SAME(a + b),
      SAME(a - b),
      SAME(a / b),
      SAME(a % b),
      SAME(a & b),
      SAME(a | b),
      SAME(a ^ b),
      SAME(~a),
      SAME(-a),
      SAME(a < b),
      SAME(a == b),
      INTEGER(a * b, uint64_t(a) * uint64_t(b)),
      INTEGER(astype(popcount(a), a.dtype()), std::popcount(std::make_unsigned_t<T>(a))),
      INTEGER(umulhi(a, b), __uint128_t{std::make_unsigned_t<T>(a)} * std::make_unsigned_t<T>(b) >>
                                8 * sizeof(T)),
      INTEGER(abs(a), a < 0 ? -a : a),
      INTEGER(minimum(a, b), std::min(a, b)),
      INTEGER(maximum(a, b), std::max(a, b)),
      INTEGER(floordiv(a, b), (a - (a % b + b) % b) / b),
      INTEGER(mod(a, b), (a % b + b) % b),
      INTEGER(cdiv(a, b), (a + (-a % b + b) % b) / b),
      INTEGER(a << b, b < 0 || b >= 8 * sizeof(T) ? 0 : uint64_t(a) << b),
      INTEGER(a >> b, a >> (b < 0 || b >= 8 * sizeof(T) ? 100 : b))};
  constexpr T lowest = std::numeric_limits<T>::min(), highest = std::numeric_limits<T>::max();
  const T interesting[] = {lowest, highest, T(-36), T(-1), 1, 5, 7, 64};
  std::vector<T> a, b;
  for (const T x : interesting)
    for (const T y : interesting) {
      a.push_back(x);
      b.push_back(y ? y : 3);
    }
  const Tensor x = Tensor::from_host(device(), a, {64}), y = Tensor::from_host(device(), b, {64}),
               out = poisoned({std::size(cases), 64}, x.dtype());
  run(
      {1},
      [&](View x, View y, View out) {
        for (size_t i = 0; i < std::size(cases); ++i)
          tj::scatter(out, {i, tj::arange(64)},
                      cases[i].on_tiles(tj::load(x, {0}, {64}), tj::load(y, {0}, {64})));
      },
      x, y, out);
  const std::vector<T> found = out.to_host<T>();
  for (size_t i = 0; i < found.size(); ++i) {
    INFO(std::string(cases[i / 64].name), " of ", +a[i % 64], " and ", +b[i % 64]);
    REQUIRE(found[i] == static_cast<T>(cases[i / 64].reference(a[i % 64], b[i % 64])));
  }
}

TEST_CASE("the host, folding and the device divide alike") {
  static_assert(tj::cdiv(-36, 5) == -7 && tj::cdiv(36, 5) == 8 && tj::cdiv(-36, -5) == 8 &&
                tj::cdiv(36U, 4U) == 9);
  CHECK_VALUES(compute({}, [](const Tiles&) { return tj::cdiv(Tile(-36), 5); }), {-7});
  CHECK_VALUES(compute(tensor({-36}, tj::i32), [](const Tile& x) { return tj::cdiv(x, 5); }), {-7});
}

TEST_CASE("types promote, and literals follow the tile") {
  const auto type_of = [](tj::DType a, tj::DType b,
                          const std::function<Tile(Tile, Tile)>& function) {
    tj::DType result = tj::bool_;
    tj::Kernel("types", [&] {
      result = function(tj::ones({2}, a), tj::ones({2}, b)).dtype();
    }).compile("sm_90a");
    return result;
  };
  const auto add = [](const Tile& a, const Tile& b) { return a + b; };
  CHECK(type_of(tj::i8, tj::i64, add) == tj::i64);
  CHECK(type_of(tj::i64, tj::f16, add) == tj::f16);
  CHECK(type_of(tj::bool_, tj::u8, add) == tj::u8);
  CHECK(type_of(tj::bool_, tj::bool_, add) == tj::i32);
  CHECK(type_of(tj::bf16, tj::f32, add) == tj::f32);
  CHECK(type_of(tj::tf32, tj::f32, add) == tj::f32);
  CHECK(type_of(tj::f16, tj::f16, [](const Tile& a, const Tile&) { return a * 0.5; }) == tj::f16);
  CHECK(type_of(tj::u8, tj::u8, [](const Tile& a, const Tile&) { return a + 1; }) == tj::u8);
  CHECK(type_of(tj::i32, tj::i32, [](const Tile& a, const Tile&) { return a * 0.5; }) == tj::f32);
}

TEST_CASE("operands broadcast") {
  const Tensor sum = compute({counting({4, 1, 8}), counting({16, 1})},
                             [](const Tiles& t) { return t[0] * 100 + t[1]; });
  CHECK(sum.shape() == tj::Shape{4, 16, 8});
  CHECK_VALUES(sum,
               generate(512, [](int64_t i) { return (i / 128 * 8 + i % 8) * 100 + i / 8 % 16; }));
}

TEST_CASE("logical operators and compound assignment") {
  CHECK_VALUES(
      compute(counting({4}, tj::i32), [](const Tile& x) { return (x > 0 && !(x == 2)) || x == 0; }),
      {1, 1, 0, 1});
  const Tensor result = compute(counting({2}, tj::i32), [](Tile x) {
    ((((x += 7) -= 1) *= 6) /= 2) %= 11;
    return (((((x <<= 3) >>= 1) |= 1) &= 0x3d) ^= 2);
  });
  CHECK_VALUES(result, {31, 43});
}

TEST_CASE("constants are exact") {
  const ScopedVariable quiet("TILEJIT_NOTICES", "range=off");
  for (const double value : {std::numbers::pi, 5e-324, -1e-310, double(INFINITY), -double(INFINITY),
                             1e22, -0.0, double(NAN)})
    for (const tj::DType dtype : {tj::f64, tj::f32}) {
      const double found =
          numbers(compute({}, [&](const Tiles&) { return tj::full({2}, value, dtype); }))[0];
      CHECK(std::bit_cast<uint64_t>(found) ==
            std::bit_cast<uint64_t>(dtype == tj::f32 ? double(float(value)) : value));
    }
  CHECK(compute({}, [](const Tiles&) {
          return tj::full({1}, INT64_MIN, tj::i64);
        }).to_host<int64_t>()[0] == INT64_MIN);
  CHECK(compute({}, [](const Tiles&) {
          return tj::full({1}, UINT64_MAX, tj::u64);
        }).to_host<uint64_t>()[0] == UINT64_MAX);
  CHECK_VALUES(
      compute(tensor({5}, tj::i32), [](const Tile& x) { return tj::minimum(x, INT32_MIN); }),
      {INT32_MIN});
}

TEST_CASE("a function in inline CUDA") {
  const tj::CudaFunction<int(unsigned)> popcount("return __popc(x0);", std::popcount<unsigned>);
  const tj::CudaFunction<float(float, bool)> gamma(
      "if (x1) return x0; // 100% \"text\" {}\nreturn lgammaf(x0);",
      [](float x, bool keep) { return keep ? x : std::lgamma(x); });
  CHECK_VALUES(
      compute(tensor({0, 7, 255, 1024}, tj::u32), [&](const Tile& x) { return popcount(x); }),
      {0, 3, 8, 1});
  CHECK_VALUES(compute(tensor({3, 5}, tj::f16), [&](const Tile& x) { return gamma(x, x > 4); }),
               {std::log(2), 5}, 1e-6);
}

TEST_CASE("random numbers are Philox's") {
  // The first word of Random123's known answer for a zero key and counter.
  CHECK_VALUES(compute({}, [](const Tiles&) { return tj::random_bits(0, tj::arange(1)); }),
               {0x6627e8d5});
  const auto moments = [](Tile (*draw)(const tj::Operand&, const tj::Operand&)) {
    Numbers sums(2);
    for (const double x : numbers(compute(tensor({42}, tj::i64), [&](const Tile& seed) {
           return draw(seed, tj::arange(8192));
         }))) {
      sums[0] += x / 8192;
      sums[1] += x * x / 8192;
    }
    return sums;
  };
  CHECK(mismatch(moments(tj::random_uniform), {0.5, 1.0 / 3}, 0.015) == "");
  CHECK(mismatch(moments(tj::random_normal), {0, 1}, 0.05) == "");
  // Each counter gives four.
  CHECK(mismatch(moments(tj::random_uniform4), {2, 4.0 / 3}, 0.015) == "");
  CHECK(mismatch(moments(tj::random_normal4), {0, 4}, 0.08) == "");
  CHECK_VALUES(compute({}, [](const Tiles&) { return tj::random_bits4(0, 0); }),
               {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
}

} // namespace
