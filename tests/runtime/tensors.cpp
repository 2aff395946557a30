#include "support/testing.h"

namespace {

using namespace test;

TEST_CASE("any vector converts on its way in and out") {
  CHECK(Tensor::from_host(device(), std::vector<bool>{true, false}, {2}).to_host<bool>() ==
        std::vector<bool>{true, false});
  CHECK(
      Tensor::from_host(device(), std::vector<long double>{1.5, -2}, {2}, tj::f16).to_host<int>() ==
      std::vector<int>{1, -2});
  CHECK(Tensor::from_host(device(), std::vector<char>{0, 3}, {2}, tj::f32).to_host<bool>() ==
        std::vector<bool>{false, true});
  CHECK(Tensor::zeros(device(), {2, 0, 3}, tj::f32).to_host<float>().empty());
}

TEST_CASE("slices and permutations share memory, and keep it alive") {
  const Tensor part = counting({3, 4}).permute({1, 0}).slice(0, 3, 0, -2);
  CHECK(part.shape() == tj::Shape{2, 3});
  CHECK(part.strides() == tj::Shape{-2, 4});
  CHECK_VALUES(part, {3, 7, 11, 1, 5, 9});
}

TEST_CASE("bad tensors are refused, and the device stays usable") {
  const Tensor x = counting({4});
  check_error("has a negative extent", [] { Tensor::empty(device(), {2, -1}, tj::f32); });
  check_error("is too large", [] { Tensor::empty(device(), {1L << 40, 1L << 40}, tj::f32); });
  check_error("out of memory", [] { Tensor::empty(device(), {1L << 50}, tj::u8); });
  check_error("has 6 elements, but 2 values are given", [] {
    Tensor::from_host(device(), Numbers(2), {2, 3});
  });
  check_error("is not within axis 0, of extent 4", [&] { x.slice(0, 2, 5); });
  check_error("needs 1 strides, not 2", [&] {
    Tensor::wrap(device(), x.data(), {4}, {1, 1}, tj::f32);
  });
  check_error("not aligned to the 4 bytes",
              [&] { Tensor::wrap(device(), static_cast<char*>(x.data()) + 1, {1}, {1}, tj::f32); });
  check_error("the pointer is null", [] { Tensor::wrap(device(), nullptr, {4}, {1}, tj::f32); });
  CHECK_VALUES(x, {0, 1, 2, 3});
}

} // namespace
