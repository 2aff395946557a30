#include "extents.h"
#include "support/testing.h"

#include <random>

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

/// Up to three axes, in any order, with any steps, somewhere in `base`.
Tensor random_view(const Tensor& base, std::mt19937& random) {
  std::vector<int> axes = {0, 1, 2};
  std::shuffle(axes.begin(), axes.end(), random);
  Tensor view = base;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t extent = view.shape(axis), start = random() % extent;
    const int kind = static_cast<int>(random() % 6);
    if (kind == 0) view = view.slice(axis, start, extent, 1 + random() % 2);
    if (kind == 1) view = view.slice(axis, start, -1, -1);
  }
  return random() % 2 ? view : view.permute(axes);
}

TEST_CASE("reshape gives a view whenever there is one") {
  std::mt19937 random(1);
  const Tensor base = counting({4, 6, 4});
  int views = 0, refusals = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Tensor x = random_view(base, random);
    const Numbers offsets = numbers(x);
    tj::Shape shape;
    for (int64_t left = x.size(); left > 1 && shape.size() < 7;)
      if (const int64_t extent = 1 + random() % left; left % extent == 0)
        left /= shape.emplace_back(extent);
    shape.push_back(-1);
    // Its elements are their own offsets, so they show whether one stride an axis will do.
    const tj::Shape steps =
        Tensor::empty(tj::Device::cpu(), {x.size()}, tj::u8).reshape(shape).strides();
    bool exists = true;
    for (int64_t i = 0; i < x.size(); ++i) {
      double expected = offsets[0];
      int64_t rest = i;
      for (const int64_t step : steps)
        for (; rest >= step; rest -= step) expected += offsets[step] - offsets[0];
      exists &= offsets[i] == expected;
    }
    ++(exists ? views : refusals);
    if (exists)
      CHECK_VALUES(x.reshape(shape), offsets);
    else
      check_error("has no view of shape", [&] { x.reshape(shape); });
  }
  CHECK(std::min(views, refusals) > 50);
  CHECK(counting({0, 3}).reshape({3, -1}).shape() == tj::Shape{3, 0});
  check_error("cannot be reshaped to [5, -1]", [&] { base.reshape({5, -1}); });
  check_error("only one extent", [&] { base.reshape({-1, -1}); });
  check_error("negative extent", [&] { base.reshape({-2, -48}); });
}

TEST_CASE("tensors that are said to lie apart do, and interleaved ones are found to") {
  std::mt19937 random(2);
  const Tensor base = Tensor::from_host(tj::Device::cpu(), numbers(counting({96})), {4, 6, 4});
  for (int trial = 0; trial < 2000; ++trial) {
    const Tensor a = random_view(base, random), b = random_view(base, random);
    const Numbers first = numbers(a), second = numbers(b);
    if (std::find_first_of(first.begin(), first.end(), second.begin(), second.end()) != first.end())
      REQUIRE(tj::runtime::may_overlap(a, b));
  }
  CHECK(!tj::runtime::may_overlap(base.slice(1, 0, 2), base.slice(1, 2, 6).view(tj::u8)));
  CHECK(!tj::runtime::may_overlap(base.slice(2, 0, 4, 2), base.slice(2, 3, 0, -2)));
}

TEST_CASE("bytes, rows and other types") {
  const std::uint16_t halves[] = {0x3c00, 0xc000, 0, 0x3f80};
  const Tensor x = Tensor::from_bytes(device(), std::as_bytes(std::span(halves)), {2, 2}, tj::f16);
  CHECK_VALUES(x.select(0, 0), {1, -2});
  CHECK_VALUES(x.select(-1, 1).view(tj::u16), {0xc000, 0x3f80});
  CHECK_VALUES(x.view(tj::f32).select(0, 1), {1});
  CHECK_VALUES(x.view(tj::u8).select(1, 3), {0xc0, 0x3f});
  check_error("index 2 is not within axis 0", [&] { x.select(0, 2); });
  check_error("needs a last axis with stride 1", [&] { x.permute({1, 0}).view(tj::u8); });
  check_error("a last axis of 4 bytes", [&] { x.view(tj::f64); });
  check_error("is not aligned", [&] { x.reshape({4}).slice(0, 1, 3).view(tj::f32); });
  check_error("has 16 bytes, but 8 are given", [&] {
    Tensor::from_bytes(device(), std::as_bytes(std::span(halves)), {4}, tj::f32);
  });
}

TEST_CASE("a copy goes from any view anywhere to any other") {
  const tj::Stream own = device().new_stream();
  const auto views = [&](tj::DType dtype) {
    std::vector<Tensor> all;
    for (const Tensor& base :
         {Tensor::zeros(own, {2, 40, 140}, dtype), Tensor::pinned({2, 40, 140}, dtype),
          Tensor::empty(tj::Device::cpu(), {2, 40, 140}, dtype)}) {
      all.push_back(base.reshape({-1}).slice(0, 0, 5600).reshape({2, 40, 70}));
      all.push_back(base.reshape({140, 2, 40}).permute({1, 2, 0}).slice(2, 139, 0, -2));
    }
    return all;
  };
  for (const Tensor& from : views(tj::f16))
    for (const tj::DType dtype : {tj::f16, tj::f32})
      for (const Tensor& to : views(dtype)) {
        const Tensor values = random({2, 40, 70}, tj::f16);
        from.copy_from(values, own);
        to.copy_from(from, own);
        CHECK_VALUES(to, numbers(values));
      }
  const Tensor x = counting({6});
  x.slice(0, 1, 6).copy_from(x.slice(0, 0, 5), own);
  x.select(0, 0).copy_from(tensor({9}, tj::i32).select(0, 0), own);
  CHECK_VALUES(x, {9, 0, 1, 2, 3, 4});
  check_error("cannot be copied into one of shape [6]", [&] {
    x.copy_from(x.reshape({2, 3}), own);
  });
  check_error("repeats its elements",
              [&] { Tensor::wrap(device(), x.data(), {6}, {0}, tj::f32).copy_from(x, own); });
}

TEST_CASE("an event orders two streams, and tells the time") {
  const tj::Stream first = device().new_stream(), second = device().new_stream();
  const Tensor x = random({1 << 16}), between = poisoned({1 << 16}), out = poisoned({1 << 16});
  const tj::Event start = first.record();
  between.copy_from(x, first);
  const tj::Event copied = first.record();
  second.wait(copied);
  out.copy_from(between, second);
  CHECK(copied.seconds_since(start) > 0);
  CHECK(copied.is_done());
  CHECK_VALUES(out, numbers(x));
}

TEST_CASE("what nothing wrote is NaN on the interpreter, at any size") {
  for (const tj::DType dtype : {tj::f8e4m3, tj::f8e5m2, tj::f16, tj::bf16, tj::f32, tj::f64})
    for (const int64_t size : {3, 40'000'001}) {
      const Tensor x = Tensor::empty(tj::Device::cpu(), {size}, dtype);
      CHECK_VALUES(x.slice(0, 0, size, size / 2), Numbers(3, NAN));
    }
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
