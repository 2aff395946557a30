// Declares the gallery's programs, and holds the helpers that several of them use.
#pragma once

#include "tilejit/kernels.h"
#include "tilejit/tilejit.h"

#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <stdexcept>

namespace gallery {

using namespace tilejit;
namespace ready = tilejit::kernels;
using std::int64_t;

/// Hands a program's parameters their values in turn. Tensors that are left over are the peers'.
struct Supply {
  std::vector<Tensor> tensors;
  Shape numbers;
  size_t next_tensor = 0, next_number = 0;

  template <class T> T take() {
    if constexpr (std::is_same_v<T, Tensor>) {
      if (next_tensor == tensors.size()) throw std::invalid_argument("too few tensors");
      return tensors[next_tensor++];
    } else if constexpr (std::is_same_v<T, Shape>) {
      return Shape(numbers.begin() + std::exchange(next_number, numbers.size()), numbers.end());
    } else {
      if (next_number == numbers.size()) throw std::invalid_argument("too few numbers");
      return static_cast<T>(numbers[next_number++]);
    }
  }
};

inline std::map<std::string, std::function<Call(Supply&)>> programs;

template <class... P> bool enrol(const char* name, Call (*program)(P...)) {
  struct Made {
    Call call;
    Made(Call (*program)(P...), P... values) : call(program(values...)) {}
  };
  // Braces evaluate from left to right, as a function's arguments need not.
  programs[name] = [program](Supply& supply) { return Made{program, supply.take<P>()...}.call; };
  return true;
}

/// Begins a function that returns a Call, and that Python finds by its name. Its parameters are
/// Tensors and then numbers; a last Shape takes all the numbers that remain.
#define PROGRAM(name, ...)                                                                         \
  static Call make_##name(__VA_ARGS__);                                                            \
  [[maybe_unused]] static const bool has_##name = enrol(#name, make_##name);                       \
  static Call make_##name(__VA_ARGS__)

constexpr MathOptions fast = {.approx = true, .flush_to_zero = true};
inline const AtomicOptions relaxed = {.order = MemoryOrder::relaxed};
constexpr double log2e = std::numbers::log2e;

inline int64_t round_up(int64_t n) { return std::bit_ceil(std::uint64_t(n)); }
inline Tile row(int n) { return reshape(arange(n), {1, n}); }
inline Tile column(int n) { return reshape(arange(n), {n, 1}); }
inline Tile column(const Tile& x) { return expand_dims(x, 1); }
inline Tile wide(const Tile& x) { return astype(x, f32); }

/// Loads and stores a matrix of a batch.
inline Tile matrix(const View& x, const Tile& batch, const Tile& i, int rows, int width) {
  return reshape(load(x, {batch, i, 0}, {1, rows, width}), {rows, width});
}
inline void put(const View& x, const Tile& batch, const Tile& i, const Tile& value) {
  store(x, {batch, i, 0}, expand_dims(astype(value, x.dtype()), 0));
}

inline Temporary scratch(const Shape& shape, DType dtype) {
  Shape strides(shape.size(), 1);
  for (int i = int(shape.size()) - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return {shape, strides, dtype};
}

template <class T> Call zeroed(const T& x, int64_t size) {
  static const Kernel kernel("zero", [](View x) { store(x, {bid(0)}, zeros({1024}, x.dtype())); });
  return Call(kernel, {cdiv(size, 1024)}, x);
}

} // namespace gallery
