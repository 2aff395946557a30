#include "support/testing.h"

#include <numeric>
#include <random>

namespace test {
namespace {

int64_t size_of(const tj::Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

} // namespace

Tensor tensor(const Numbers& values, const tj::Shape& shape, tj::DType dtype) {
  return Tensor::from_host(device(), values, shape, dtype);
}

Numbers generate(int64_t count, const std::function<double(int64_t)>& element) {
  Numbers values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = element(i);
  return values;
}

Tensor random(const tj::Shape& shape, tj::DType dtype, double low, double high) {
  static std::mt19937 engine;
  std::uniform_real_distribution<double> uniform(low, high);
  return tensor(generate(size_of(shape), [&](int64_t) { return uniform(engine); }), shape, dtype);
}

Tensor counting(const tj::Shape& shape, tj::DType dtype) {
  return tensor(generate(size_of(shape), [](int64_t i) { return static_cast<double>(i); }), shape,
                dtype);
}

double poison(tj::DType dtype) { return dtype >= tj::f8e4m3 ? NAN : dtype == tj::bool_ ? 1 : 101; }

Tensor poisoned(const tj::Shape& shape, tj::DType dtype) {
  return tensor(Numbers(size_of(shape), poison(dtype)), shape, dtype);
}

Tensor compute(const std::vector<Tensor>& inputs,
               const std::function<Tile(const tj::Tiles&)>& function, tj::KernelOptions options) {
  tj::Shape shape;
  tj::DType dtype = tj::f32;
  const auto kernel = [&](View a, View b, View c, View out, bool stores) {
    const View views[] = {a, b, c};
    tj::Tiles tiles;
    for (size_t i = 0; i < inputs.size(); ++i)
      tiles.push_back(tj::load(views[i], tj::Tiles(inputs[i].rank(), 0), inputs[i].shape()));
    const Tile result = function(tiles);
    shape = result.shape();
    dtype = result.dtype();
    if (stores) tj::store(out, tj::Tiles(shape.size(), 0), result);
  };
  const auto input = [&](size_t i) {
    return i < inputs.size() ? inputs[i] : Tensor::empty(device(), {0}, tj::f32);
  };
  // The first trace only finds the result's type.
  tj::Kernel("probe", kernel).compile("sm_90a", input(0), input(1), input(2), input(3), false);
  Tensor out = poisoned(shape, dtype);
  tj::Kernel("compute", kernel, options)
      .launch(stream(), {1}, input(0), input(1), input(2), out, true);
  return out;
}

bool can_disassemble() {
  const bool found = run_shell("nvdisasm --version").status == 0;
  if (!found) MESSAGE("skipped: nvdisasm is not on the PATH");
  return found;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const tj::Error& error) {
    return error.what();
  }
  return "no error";
}

void check_error(const std::string& words, const std::function<void()>& action, tj::Location at) {
  const std::string message = error_of(action);
  // A statement that the formatter has wrapped may be blamed on any of its first lines.
  bool has_line = false;
  for (int line = at.line; line < at.line + 6; ++line)
    has_line |= message.starts_with(fmt::format("{}:{}: ", at.file, line));
  INFO("expected at line ", at.line, ": ", words);
  CHECK_MESSAGE((has_line && contains(message, words)), message);
}

} // namespace test
