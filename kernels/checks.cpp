#include "checks.h"

#include <fmt/ranges.h>

namespace tilejit::kernels {

void Checks::that(bool holds, const std::string& otherwise) const {
  if (!holds) throw Error(fmt::format("{}: {}", kernel_, otherwise), at_);
}

void Checks::rank(const char* name, const Tensor& tensor, int lowest, int highest) const {
  if (tensor.rank() < lowest || tensor.rank() > std::max(lowest, highest))
    that(false, fmt::format("{} must have rank {}{}, not {}", name, lowest,
                            highest ? fmt::format(" or {}", highest) : "", tensor.rank()));
}

void Checks::shape(const char* name, const Tensor& tensor, const Shape& expected) const {
  if (tensor.shape() != expected)
    that(false, fmt::format("{} must have shape {}, not {}", name, expected, tensor.shape()));
}

void Checks::dtype(const char* name, const Tensor& tensor, DType expected) const {
  if (tensor.dtype() != expected)
    that(false,
         fmt::format("{} must hold {}, not {}", name, name_of(expected), name_of(tensor.dtype())));
}

void Checks::floats(const char* name, const Tensor& tensor) const {
  if (!is_float(tensor.dtype()))
    that(false, fmt::format("{} must hold floats, not {}", name, name_of(tensor.dtype())));
}

void Checks::positions(const char* name, const Tensor& tensor, int64_t count) const {
  if (tensor.dtype() != i64 && (tensor.dtype() != i32 || count > INT32_MAX))
    that(false, fmt::format("{} must hold {}i64, not {}", name, count > INT32_MAX ? "" : "i32 or ",
                            name_of(tensor.dtype())));
}

int64_t Checks::row_width(const char* name, const Tensor& x) const {
  rank(name, x, 2);
  that(x.shape(1) <= 1 << 18, "a row may have at most 262144 elements");
  return std::max<int64_t>(x.shape(1), 1);
}

void Checks::apart(const Tensor& out, std::initializer_list<const Tensor*> inputs) const {
  for (const Tensor* input : inputs)
    if (out.size() > 0 && input->data() == out.data())
      that(false, "it cannot work in place; give it another tensor for out");
}

Shape Checks::tile(const Shape& given, const Shape& fallback) const {
  if (given.empty()) return fallback;
  if (given.size() != fallback.size() ||
      !std::all_of(given.begin(), given.end(), [](int64_t n) { return n > 0; }))
    that(false,
         fmt::format("the tile must be {} positive extents, not {}", fallback.size(), given));
  return given;
}

} // namespace tilejit::kernels
