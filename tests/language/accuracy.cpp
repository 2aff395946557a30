// The errors that docs/language.md states, with and without fast_math.
#include "fast_math.h"
#include "support/testing.h"
#include "trace.h"

#include <bit>
#include <random>

namespace {

using namespace test;

struct Bounds {
  const char* name;
  Tile (*on_tiles)(const Tile&);
  double (*reference)(double);
  double low, high;
  double exact, fast; ///< the largest errors allowed, over the larger of `floor` and the result
  double floor = 0;
};

TEST_CASE("functions keep to their stated errors") {
#define FUNCTION(name, on_tiles, reference, ...)                                                   \
  Bounds {                                                                                         \
    name, [](const Tile& x) { return on_tiles; }, [](double x) { return reference; }, __VA_ARGS__  \
  }
  const Bounds cases[] = {
      FUNCTION("exp", exp(x), std::exp(x), -20, 20, 3e-7, 2e-6),
      FUNCTION("exp2", exp2(x), std::exp2(x), -20, 20, 3e-7, 3e-7),
      FUNCTION("log", log(x), std::log(x), 1e-3, 20, 2e-7, 5e-7, 1),
      FUNCTION("log2", log2(x), std::log2(x), 1e-3, 20, 2e-7, 5e-7, 1),
      FUNCTION("tanh", tanh(x), std::tanh(x), -5, 5, 3e-7, 5e-4),
      FUNCTION("sqrt", sqrt(x), std::sqrt(x), 1e-3, 20, 6e-8, 3e-7),
      FUNCTION("rsqrt", rsqrt(x), 1 / std::sqrt(x), 1e-3, 20, 3e-7, 3e-7),
      FUNCTION("/", 3 / x, 3 / x, 1e-3, 20, 6e-8, 3e-7),
      FUNCTION("sigmoid", sigmoid(x), 1 / (1 + std::exp(-x)), -20, 20, 4e-7, 2e-6),
      FUNCTION("silu", silu(x), x / (1 + std::exp(-x)), -20, 20, 4e-7, 2e-6),
      FUNCTION("gelu", gelu(x), x / 2 * std::erfc(-x / std::sqrt(2)), -5, 5, 4e-7, 4e-7, 1),
      FUNCTION("gelu by tanh", gelu(x, {.tanh = true}),
               x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))), -5, 5,
               5e-7, 5e-4, 1)};
#undef FUNCTION
  const int64_t count = device().is_gpu() ? 1 << 22 : 1 << 12;
  for (const bool fast_math : {false, true}) {
    const int64_t rows = std::size(cases);
    const Tensor shares = random({count}, tj::f32, 0, 1), x = poisoned({rows, count}),
                 y = poisoned({rows, count});
    tj::Kernel("errors",
               [&](View shares, View x, View y) {
                 for (int i = 0; i < rows; ++i) {
                   const Bounds& c = cases[i];
                   const Tile given =
                       tj::fma(tj::load(shares, {tj::bid(0)}, {1024}), c.high - c.low, c.low);
                   tj::store(x, {i, tj::bid(0)}, given);
                   tj::store(y, {i, tj::bid(0)}, c.on_tiles(given));
                 }
               },
               {.fast_math = fast_math})
        .launch(stream(), {count / 1024}, shares, x, y);
    const Numbers given = numbers(x), found = numbers(y);
    for (int64_t i = 0; i < rows; ++i) {
      double worst = 0;
      for (int64_t j = i * count; j < (i + 1) * count; ++j) {
        const double exact = cases[i].reference(given[j]);
        const double error =
            std::abs(found[j] - exact) / std::max({cases[i].floor, std::abs(exact), 1e-30});
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      }
      const std::string line =
          fmt::format("{}, fast_math {}: {:.2g}", cases[i].name, fast_math, worst);
      if (device().is_gpu()) MESSAGE(line);
      CHECK_MESSAGE(worst <= (fast_math ? cases[i].fast : cases[i].exact), line);
    }
  }
}

TEST_CASE("fast_math keeps the meaning of infinities, NaN and large masks") {
  const double inf = INFINITY, most = 0x1.fffffep127, e = std::exp(1);
  const Tensor rows = tensor(
      {1, 0, 3, -inf, -1e30, -1e30, -most, -most, -1e9, -1e9, 5, -1e9, NAN, 0, -inf, -inf}, {8, 2});
  const auto softmax = [](const Tile& x) {
    const Tile powers = exp(x - max(x, 1, {.keepdims = true}));
    return powers / sum(powers, 1, {.keepdims = true});
  };
  CHECK_VALUES(compute(rows, softmax, {.fast_math = true}),
               {e / (1 + e), 1 / (1 + e), 1, 0, .5, .5, .5, .5, .5, .5, 1, 0, NAN, NAN, NAN, NAN},
               1e-6);
  CHECK_VALUES(compute({tensor({inf, 1, 1e38, 0}), tensor({1e38, 0, 1e38, 0})},
                       [](const tj::Tiles& x) { return x[0] / x[1]; }, {.fast_math = true}),
               {inf, inf, 1, NAN}, 1e-6);
  CHECK_VALUES(compute(tensor({-2, 1}),
                       [](const Tile& x) { return 3 - exp(-(x * sum(x)) / 4 * 2) * x - x * x; },
                       {.fast_math = true}),
               {2 / e - 1, 2 - std::sqrt(e)}, 1e-6);
}

TEST_CASE("fast_math leaves a softmax one fma and one exp2 an element, and a product") {
  using tj::ir::Opcode;
  const auto function = tj::dsl::trace("k", {},
                                       [] {
                                         const Tile x = tj::arange(64, tj::f32),
                                                    powers = exp(x - max(x));
                                         tj::print("{} {}", {powers / sum(powers), x * 2 * 3 + 1});
                                       },
                                       {});
  tj::dsl::apply_fast_math(*function);
  const tj::ir::Op& print = *function->body->ops.back();
  const tj::ir::Op *share = print.operands[0]->defined_by(Opcode::mul),
                   *line = print.operands[1]->defined_by(Opcode::fma);
  REQUIRE((share && line && share->operands[0]->defined_by(Opcode::exp2)));
  CHECK(share->operands[0]->def->operands[0]->defined_by(Opcode::fma));
  CHECK(line->operands[1]->constant() == std::bit_cast<uint32_t>(6.0F));
}

TEST_CASE("division has the same bits, whichever way it is done") {
  constexpr int64_t rows = 256, width = 1024;
  std::mt19937 engine;
  const auto draw = [&](int lowest, int exponents) {
    const uint32_t digits = engine() % 4 ? engine() : 0x7fffff - engine() % 2 * 0x7fffff;
    return std::bit_cast<float>((digits & 0x807fffff) | uint32_t(lowest + engine() % exponents)
                                                            << 23);
  };
  // A row keeps to a few exponents, so that whole threads take the short way, up to its edges.
  std::vector<float> a(rows * width), b(rows);
  for (int64_t row = 0; row < rows; ++row) {
    b[row] = row < 4 ? std::array{0.0F, -0.0F, INFINITY, NAN}[row] : draw(0, 255);
    const int lowest = static_cast<int>(row * 77 % 254);
    for (int64_t i = 0; i < width; ++i) a[row * width + i] = draw(lowest, 3) * float(i % 61 != 0);
  }
  const Tensor out = poisoned({rows, width});
  const tj::Kernel divide("divide", [](View a, View b, View out) {
    tj::store(out, {tj::bid(0), 0},
              tj::load(a, {tj::bid(0), 0}, {4, width}) / tj::load(b, {tj::bid(0)}, {4, 1}));
  });
  const Tensor x = Tensor::from_host(device(), a, {rows, width}),
               y = Tensor::from_host(device(), b, {rows});
  divide.launch(stream(), {rows / 4}, x, y, out);
  CHECK_CONTAINS(divide.compile({"sm_90a", {rows / 4}}, x, y, out).cuda(), "suits_quotient");
  const auto count_wrong = [&](const std::vector<float>& quotients, auto divisor) {
    int wrong = 0;
    for (int64_t i = 0; i < rows * width; ++i) {
      const float exact = a[i] / divisor(i);
      wrong += std::isnan(exact)
                   ? !std::isnan(quotients[i])
                   : std::bit_cast<uint32_t>(exact) != std::bit_cast<uint32_t>(quotients[i]);
    }
    return wrong;
  };
  const std::vector<float> found = out.to_host<float>();
  CHECK(count_wrong(found, [&](int64_t i) { return b[i / width]; }) == 0);

  // Divisors of their own, of one exponent for each 128.
  std::vector<float> own(rows * width);
  for (int64_t i = 0; i < rows * width; ++i)
    own[i] = i % 997 < 4 ? b[i % 997] : draw(static_cast<int>(i / 128 * 31 % 255), 1);
  const tj::Kernel each("each", [](View a, View b, View out) {
    tj::store(out, {tj::bid(0), 0},
              tj::load(a, {tj::bid(0), 0}, {1, width}) / tj::load(b, {tj::bid(0), 0}, {1, width}));
  });
  const tj::Call call(each, {rows}, x, Tensor::from_host(device(), own, {rows, width}), out);
  call.launch(stream());
  CHECK_CONTAINS(call.compile("sm_90a").cuda(), "unchecked_quotient");
  CHECK(count_wrong(out.to_host<float>(), [&](int64_t i) { return own[i]; }) == 0);

  // One that goes on to f16 takes the short way more often.
  const Tensor narrow = poisoned({rows, width}, tj::f16);
  tj::Kernel("narrow", [](View a, View b, View out) {
    const Tile y = tj::load(a, {tj::bid(0), 0}, {4, width}) / tj::load(b, {tj::bid(0)}, {4, 1});
    tj::store(out, {tj::bid(0), 0}, tj::astype(y, tj::f16));
  }).launch(stream(), {rows / 4}, x, y, narrow);
  const Numbers rounded =
      numbers(Tensor::from_host(tj::Device::cpu(), found, {rows, width}, tj::f16));
  const Numbers direct = numbers(narrow);
  CHECK(std::equal(direct.begin(), direct.end(), rounded.begin(), [](double p, double q) {
    return std::isnan(p) ? std::isnan(q) : p == q && std::signbit(p) == std::signbit(q);
  }));
}

} // namespace
