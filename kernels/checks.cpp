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

void Checks::halves(const char* name, const Tensor& tensor) const {
  if (tensor.dtype() != f16 && tensor.dtype() != bf16)
    that(false, fmt::format("{} must hold f16 or bf16, not {}", name, name_of(tensor.dtype())));
}

void Checks::bytes(const char* name, const Tensor& tensor) const {
  if (tensor.dtype() != i8 && tensor.dtype() != f8e4m3 && tensor.dtype() != f8e5m2)
    that(false, fmt::format("{} must hold i8 or fp8, not {}", name, name_of(tensor.dtype())));
}

void Checks::indices(const char* name, const Tensor& tensor, const Shape& expected) const {
  shape(name, tensor, expected);
  positions(name, tensor, 0);
}

int64_t Checks::head_size(const char* name, const Tensor& x, int expected_rank) const {
  rank(name, x, expected_rank);
  if (x.shape(-1) < 1 || x.shape(-1) > 256)
    that(false, fmt::format("the head size of {} must be 1 to 256, not {}", name, x.shape(-1)));
  return x.shape(-1);
}

void Checks::cache(const PagedCache& cache, const Tensor& x) const {
  const Tensor& keys = cache.keys;
  rank("cache.keys", keys, 4);
  shape("cache.keys", keys, {keys.shape(0), keys.shape(1), keys.shape(2), x.shape(-1)});
  shape("cache.values", cache.values, keys.shape());
  if (keys.dtype() != f8e4m3 && keys.dtype() != f8e5m2) dtype("cache.keys", keys, x.dtype());
  dtype("cache.values", cache.values, keys.dtype());
  that(keys.shape(1) > 0, "a page must hold at least one token");
  for (const float scale : {cache.key_scale, cache.value_scale})
    that(scale > 0 && std::isfinite(scale), "the cache's scales must be positive and finite");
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

int64_t sm_count(Device device) {
  // Asking the driver takes longer than all the rest of making a Call.
  thread_local std::optional<Device> asked;
  thread_local int64_t count = 0;
  if (asked == device) return count;
  asked = device;
  count = 1;
  for (const Device::Attribute& attribute : device.attributes())
    if (attribute.name == "MultiprocessorCount") count = attribute.value;
  return count;
}

} // namespace tilejit::kernels
