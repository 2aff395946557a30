// Products with narrow weights. Both kernels are plain loops, so the compiler shares K among blocks
// where there are few tokens.
#include "checks.h"

#include <numeric>

namespace tilejit::kernels {
namespace {

/// For group g of this block's `tn` rows of the weights, as a column.
Tile load_scales(const View& scales, const Tile& g, int rows, int tn) {
  if (rows == 1) return load(scales, {bid(1), g}, {tn, 1});
  if (rows % tn == 0) return load(scales, {bid(1) / (rows / tn), g}, {1, 1});
  return gather(scales, {(bid(1) * tn + expand_dims(arange(tn), 1)) / rows, g});
}

/// The product is transposed, so that the widened weights enter it from registers.
void widen_weights(View x, View w, View scales, View zero_points, View out, Packed format,
                   bool is_packed, bool has_zeros, int group, int rows, int tm, int tn, int tk) {
  Tile acc = zeros({tn, tm}, f32);
  for (const Tile k : range(num_tiles(x, 1, tk))) {
    const Tile g = group ? k / (group / tk) : Tile(0);
    const Tile words = load(w, {bid(1), k}, {tn, is_packed ? tk / 2 / size_of(w.dtype()) : tk});
    Tile weights = is_packed ? unpack(words, format, x.dtype()) : astype(words, x.dtype());
    if (has_zeros) weights -= astype(load_scales(zero_points, g, rows, tn), x.dtype());
    if (group) weights = astype(weights * load_scales(scales, g, rows, tn), x.dtype());
    acc = mma(weights, tilejit::transpose(load(x, {bid(0), k}, {tm, tk})), acc);
  }
  if (!group) acc *= load_scales(scales, 0, rows, tn);
  store(out, {bid(0), bid(1)}, astype(tilejit::transpose(acc), out.dtype()));
}

/// Both operands have 8 bits. Each step of a grouped product starts a sum of its own.
void scale_sums(View x, View w, View scales, View x_scales, View out, int group, int rows, int tm,
                int tn, int tk) {
  const auto scale = [&](const Tile& g) {
    return load(x_scales, {bid(0), g}, {tm, 1}) *
           tilejit::transpose(load_scales(scales, g, rows, tn));
  };
  Tile acc = zeros({tm, tn}, group ? f32 : accumulator_for(x.dtype()));
  for (const Tile k : range(num_tiles(x, 1, tk))) {
    const Tile a = load(x, {bid(0), k}, {tm, tk}),
               b = tilejit::transpose(load(w, {bid(1), k}, {tn, tk}));
    acc = group ? fma(astype(mma(a, b), f32), scale(k / (group / tk)), acc) : mma(a, b, acc);
  }
  store(out, {bid(0), bid(1)}, astype(group ? acc : acc * scale(0), out.dtype()));
}

} // namespace

Call quantized_linear(const Tensor& x, const Tensor& w, const Tensor& scales, const Tensor& out,
                      const QuantizedOptions& options, Location at) {
  static const Kernel weights_only("quantized_weights", widen_weights),
      both("quantized_operands", scale_sums);

  const Checks check("quantized_linear", at);
  const auto& [packed, group, rows, zero_points, x_scales] = options;
  check.rank("x", x, 2);
  check.rank("w", w, 2);
  check.that(group >= 0 && group % 32 == 0, "the group must be 0 or a multiple of 32");
  check.that(rows >= 1, "at least one row must share a scale");
  const int64_t m = x.shape(0), n = w.shape(0), k = x.shape(1), groups = group ? cdiv(k, group) : 1;
  if (packed)
    check.that(*packed != Packed::e8m0 && !is_float(w.dtype()) && w.dtype() != bool_,
               "packed weights must be i4, u4 or e2m1, in a tensor of integers");
  else
    check.bytes("w", w);
  check.shape("w", w, {n, packed ? cdiv(k, 2 * size_of(w.dtype())) : k});
  check.shape("scales", scales, {cdiv(n, rows), groups});
  check.shape("out", out, {m, n});
  check.apart(out, {&x, &w});

  const int64_t tm = std::clamp<int64_t>(covering(m), 16, 128), tn = m > 64 ? 128 : 64,
                tk = std::gcd(group, x_scales || m <= 64 ? 128 : 64);
  const Grid grid(cdiv(m, tm), cdiv(n, tn), 1, at);
  if (x_scales) {
    check.that(!packed && !zero_points,
               "x_scales goes with 8-bit weights that have no zero points");
    check.dtype("x", x, w.dtype());
    check.floats("scales", scales);
    check.shape("x_scales", *x_scales, {m, groups});
    check.dtype("x_scales", *x_scales, f32);
    return {both, grid, x, w, scales, *x_scales, out, group, rows, tm, tn, tk};
  }
  check.halves("x", x);
  check.that(scales.dtype() == f32 || scales.dtype() == x.dtype(),
             "scales must hold f32, or the type of x");
  if (zero_points) check.shape("zero_points", *zero_points, scales.shape());
  return Call(weights_only, grid, x, w, scales, zero_points.value_or(scales), out,
              packed.value_or(Packed::i4), packed.has_value(), zero_points.has_value(), group, rows,
              tm, tn, tk);
}

} // namespace tilejit::kernels
