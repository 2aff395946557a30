// What the tests share. A test that calls `device()` runs on the interpreter, on the host harness
// and on a GPU, as `--device` says.
#pragma once

#include "support/files.h"
#include "support/mismatch.h"
#include "tilejit/tilejit.h"

#include <doctest/doctest.h>
#include <fmt/format.h>

namespace tj = tilejit;

namespace test {

using std::int64_t;
using tj::Tensor;
using tj::Tile;
using tj::View;

tj::Device device();
inline tj::Stream stream() { return device().stream(); }

Tensor tensor(const Numbers& values, const tj::Shape& shape, tj::DType dtype = tj::f32);
inline Tensor tensor(const Numbers& values, tj::DType dtype = tj::f32) {
  return tensor(values, {static_cast<int64_t>(values.size())}, dtype);
}
/// Uniform in [low, high), and different on each call.
Tensor random(const tj::Shape& shape, tj::DType dtype = tj::f32, double low = -1, double high = 1);
/// 0, 1, 2, ... in row-major order.
Tensor counting(const tj::Shape& shape, tj::DType dtype = tj::f32);
/// What an output holds before a kernel writes to it: NaN, or 101 in an integer.
double poison(tj::DType dtype);
Tensor poisoned(const tj::Shape& shape, tj::DType dtype = tj::f32);
/// On the host and unset, for a kernel that is only compiled.
inline Tensor blank(const tj::Shape& shape, tj::DType dtype = tj::f16) {
  return Tensor::empty(tj::Device::cpu(), shape, dtype);
}
inline Numbers numbers(const Tensor& tensor) { return tensor.to_host<double>(); }
Numbers generate(int64_t count, const std::function<double(int64_t)>& element);

#define CHECK_VALUES(tensor, ...) CHECK(test::mismatch(test::numbers(tensor), __VA_ARGS__) == "")

/// Launches a kernel made on the spot.
template <class Body, class... Args>
void run(const tj::Grid& grid, Body body, const Args&... args) {
  tj::Kernel("test", body).launch(stream(), grid, args...);
}

/// Loads each input whole as one tile, and returns what `function` makes of them.
Tensor compute(const std::vector<Tensor>& inputs,
               const std::function<Tile(const tj::Tiles&)>& function,
               tj::KernelOptions options = {});
inline Tensor compute(const Tensor& input, const std::function<Tile(Tile)>& function,
                      tj::KernelOptions options = {}) {
  return compute(
      {input}, [&](const tj::Tiles& x) { return function(x[0]); }, options);
}

/// Whether nvdisasm is on the PATH. If not, says that the test is skipped.
bool can_disassemble();

/// The message of the tj::Error that `action` throws.
std::string error_of(const std::function<void()>& action);
inline bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}
#define CHECK_CONTAINS(text, part)                                                                 \
  do {                                                                                             \
    const std::string whole = text;                                                                \
    CHECK_MESSAGE(test::contains(whole, part), whole);                                             \
  } while (false)

/// Checks that `action` fails at the line of this call, and says `words`.
void check_error(const std::string& words, const std::function<void()>& action,
                 tj::Location at = tj::Location::here());

constexpr tj::ReduceOptions keep = {.keepdims = true};

} // namespace test
