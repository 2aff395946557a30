// Rotary position embedding (Su et al., RoFormer). A block owns a token, with all its heads.
#include "checks.h"

namespace tilejit::kernels {
namespace {

/// Rotates the first `width` elements of each head in place, and returns them.
Tile rotate(const View& x, const Tile& angles, int heads, int width, bool interleaved) {
  const Tile cosines = extract(angles, {0, 0}, {1, width / 2}),
             sines = extract(angles, {1, 0}, {1, width / 2});
  const auto part = [&](int which) {
    if (!interleaved) return load(x, {bid(0), 0, which}, {heads, width / 2});
    const Tile pairs = reshape(load(x, {bid(0), 0, 0}, {heads, width}), {heads, width / 2, 2});
    return reshape(extract(pairs, {0, 0, which}, {heads, width / 2, 1}), {heads, width / 2});
  };
  const Tile a = astype(part(0), f32), b = astype(part(1), f32);
  const int axis = interleaved ? 2 : 1;
  const Tile pairs = cat(expand_dims(a * cosines - b * sines, axis),
                         expand_dims(b * cosines + a * sines, axis), axis);
  Tile rotated = astype(reshape(pairs, {heads, width}), x.dtype());
  store(x, {bid(0), 0, 0}, rotated);
  return rotated;
}

void rotate_token(View q, View k, View v, View positions, View angles, View keys, View values,
                  View slots, Scalar<float> to_key, Scalar<float> to_value, int heads,
                  int key_heads, int size, int width, bool interleaved, bool has_cache) {
  const Tile i = bid(0);
  const Tile own = astype(load(angles, {load(positions, {i}, {}), 0, 0}, {2, width / 2}), f32);
  rotate(q, own, heads, width, interleaved);
  const Tile key = rotate(k, own, key_heads, width, interleaved);
  if (!has_cache) return;

  // A negative slot gives a negative page or offset, where nothing is stored.
  const Tile slot = load(slots, {i}, {}), page = slot / keys.shape(1),
             offset = slot % keys.shape(1);
  const auto write = [&](const View& cache, int column, const Tile& tile, const Tile& factor) {
    store_at(cache, {page, offset, 0, column}, astype(tile * factor, cache.dtype()));
  };
  write(keys, 0, key, to_key);
  if (width < size)
    write(keys, width, load_at(k, {i, 0, width}, {key_heads, size - width}), to_key);
  write(values, 0, load(v, {i, 0, 0}, {key_heads, size}), to_value);
}

Call rotation(const Checks& check, const Tensor& q, const Tensor& k, const Tensor& v,
              const Tensor& positions, const Tensor& angles, const PagedCache& cache,
              const Tensor& slots, RopeOptions options, bool has_cache, Location at) {
  static const Kernel kernel("rope", rotate_token);
  check.rank("q", q, 3);
  check.rank("k", k, 3);
  check.rank("angles", angles, 2);
  const int64_t tokens = q.shape(0), size = q.shape(2), width = angles.shape(1);
  check.shape("k", k, {tokens, k.shape(1), size});
  check.floats("q", q);
  check.dtype("k", k, q.dtype());
  check.floats("angles", angles);
  check.indices("positions", positions, {tokens});
  check.that(width > 0 && width % 2 == 0 && width <= size,
             "a row of angles must have an even number of elements, and no more than a head");
  check.that(q.shape(1) > 0 && k.shape(1) > 0, "q and k must have at least one head");
  return Call(kernel, {tokens, 1, 1, at}, q, k, v, positions,
              angles.reshape({angles.shape(0), 2, width / 2}), cache.keys, cache.values, slots,
              1 / cache.key_scale, 1 / cache.value_scale, q.shape(1), k.shape(1), size, width,
              options.interleaved, has_cache);
}

} // namespace

Call rope(const Tensor& q, const Tensor& k, const Tensor& positions, const Tensor& angles,
          RopeOptions options, Location at) {
  return rotation({"rope", at}, q, k, angles, positions, angles, {angles, angles}, positions,
                  options, false, at);
}

Call rope_and_cache(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& positions,
                    const Tensor& angles, const PagedCache& cache, const Tensor& slots,
                    RopeOptions options, Location at) {
  const Checks check("rope_and_cache", at);
  check.rank("k", k, 3);
  check.shape("v", v, k.shape());
  check.dtype("v", v, k.dtype());
  check.cache(cache, k);
  check.that(cache.keys.shape(2) == k.shape(1), "the cache must have as many heads as k");
  check.indices("slots", slots, {k.shape(0)});
  return rotation(check, q, k, v, positions, angles, cache, slots, options, true, at);
}

} // namespace tilejit::kernels
