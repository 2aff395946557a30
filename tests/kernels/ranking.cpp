// The ready kernels that go over a whole tensor, sort, select and sample.
#include "support/testing.h"
#include "tilejit/kernels.h"

#include <numeric>

namespace {

using namespace test;
namespace kernels = tj::kernels;

TEST_CASE("sum, cumsum and argmax of a whole tensor") {
  const Tensor x = random({3, 7001}, tj::i32, -2e9, -1e9);
  const Tensor total = poisoned({}, tj::i64), running = poisoned(x.shape(), tj::i64),
               place = poisoned({1}, tj::i64);
  kernels::sum(x, total)
      .followed_by(kernels::cumsum(x, running))
      .followed_by(kernels::argmax(x, place))
      .launch(stream());
  Numbers v = numbers(x);
  CHECK_VALUES(place, {double(std::max_element(v.begin(), v.end()) - v.begin())});
  std::partial_sum(v.begin(), v.end(), v.begin());
  CHECK_VALUES(running, v);
  CHECK_VALUES(total, {v.back()});
  kernels::sum(x.slice(1, 0, 0), total).launch(stream());
  CHECK_VALUES(total, {0});
  kernels::argmax(tensor({NAN, -INFINITY, -INFINITY}), place).launch(stream());
  CHECK_VALUES(place, {1});
}

/// The first `count` of each row, in a stable order with NaN last.
void check_ranked(const Tensor& x, int64_t count, bool descending,
                  const std::function<tj::Call(Tensor, Tensor)>& call) {
  const Tensor values = poisoned({x.shape(0), count}, x.dtype()),
               indices = poisoned(values.shape(), tj::i32);
  call(values, indices).launch(stream());
  Numbers sorted, places;
  for (int64_t row = 0; row < x.shape(0); ++row) {
    const Numbers v = numbers(x.select(0, row));
    std::vector<int> order(v.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return std::isnan(v[b]) ? !std::isnan(v[a]) : descending ? v[a] > v[b] : v[a] < v[b];
    });
    for (int64_t j = 0; j < count; ++j) sorted.push_back(v[order[j]]), places.push_back(order[j]);
  }
  CHECK_VALUES(values, sorted);
  CHECK_VALUES(indices, places);
}

TEST_CASE("long rows are sorted in runs, which are merged") {
  Numbers values = numbers(random({2, 17'000}, tj::i32, -40, 40));
  std::replace(values.begin(), values.end(), 7.0, double(NAN));
  const Tensor x = tensor(values, {2, 17'000}, tj::f16);
  for (const bool descending : {false, true})
    check_ranked(x, x.shape(1), descending, [&](const Tensor& sorted, const Tensor& places) {
      return kernels::row_sort(x, sorted, places, descending);
    });
}

TEST_CASE("row_sort and row_topk") {
  const Tensor odd = tensor({1, NAN, -INFINITY, 1, INFINITY}, {1, 5}),
               bytes = random({5, 300}, tj::i8, -200, 200);
  check_ranked(odd, 5, true, [&](auto... out) { return kernels::row_sort(odd, out..., true); });
  check_ranked(bytes, 300, false, [&](auto... out) { return kernels::row_sort(bytes, out...); });
  const Tensor wide = random({1, 8200}, tj::bf16, -2, -1);
  check_ranked(wide, 50, true, [&](auto... out) { return kernels::row_topk(wide, out...); });
}

TEST_CASE("sample reaches the end of a row whose width is no power of two") {
  const Tensor out = poisoned({2}, tj::i32);
  kernels::sample(Tensor::zeros(device(), {2, 300}, tj::f32), tensor({0.505, 0.999}), out)
      .launch(stream());
  CHECK_VALUES(out, {151, 299});
}

TEST_CASE("sample draws each column that it keeps as often as its probability says") {
  constexpr int64_t draws = 60;
  const Numbers shares = {2, 0, 9, 1, 3}; // of 15
  const Tensor logits =
      tensor(generate(5 * draws, [&](int64_t i) { return std::log(shares[i % 5]); }), {draws, 5});
  const Tensor uniforms =
      tensor(generate(draws, [](int64_t i) { return (double(i) + 0.5) / draws; }));
  const auto counts = [&](kernels::SamplingOptions options) {
    const Tensor out = poisoned({draws}, tj::i64);
    kernels::sample(logits, uniforms, out, options).launch(stream());
    Numbers found(5);
    for (const size_t column : out.to_host<size_t>()) ++found.at(column);
    return found;
  };
  CHECK(counts({}) == Numbers{8, 0, 36, 4, 12});
  CHECK(counts({.temperature = 0}) == Numbers{0, 0, 60, 0, 0});
  CHECK(counts({.temperature = 1e30F}) == Numbers{15, 0, 15, 15, 15});
  CHECK(counts({.top_k = 2}) == Numbers{0, 0, 45, 0, 15});
  CHECK(counts({.top_p = 0.7F}) == Numbers{0, 0, 45, 0, 15});
  CHECK(counts({.top_k = 2, .top_p = 0.7F}) == Numbers{0, 0, 60, 0, 0});
  check_error("top_p must be above 0", [&] {
    (void)kernels::sample(logits, uniforms, poisoned({draws}, tj::i32), {.top_p = 0});
  });
}

} // namespace
