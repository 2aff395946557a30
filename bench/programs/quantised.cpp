// Products with narrow weights. x is (m, k).
#include "program.h"

namespace gallery {

namespace {

const Kernel add_parts("add_parts", [](View part, View out, int splits) {
  store(out, {bid(1), bid(0)},
        astype(sum(load(part, {0, bid(1), bid(0)}, {splits, 1, 256}), 0), out.dtype()));
});

} // namespace

// w (n, k / 8) holds eight 4-bit weights a word, less 8; scales is (n, k / 128).
// how 0: x·wᵀ; 1: (w·xᵀ)ᵀ, which makes the unpacked weights the left operand; 2: multiply and sum,
// for one row.
PROGRAM(w4a16, Tensor x, Tensor w, Tensor scales, Tensor out, int64_t tm, int64_t tn,
        int64_t splits, int64_t how, bool by_f32) {
  static const Kernel kernel(
      "w4a16", [](View x, View w, View scales, View out, int tm, int tn, int how, bool by_f32) {
        Tile i = bid(0), j = bid(1), each = cdiv(num_tiles(x, 1, 128), num_blocks(2));
        Tile acc = zeros(how == 0 ? Shape{tm, tn} : how == 1 ? Shape{tn, tm} : Shape{tn, 128}, f32);
        for (Tile g : range(bid(2) * each, (bid(2) + 1) * each)) {
          Tile nibbles = (reshape(load(w, {j, g}, {tn, 16}), {tn, 16, 1}) >> (arange(8) * 4)) & 15;
          const DType as = how == 2 ? f32 : x.dtype();
          Tile b = astype(astype(reshape(nibbles, {tn, 128}) - 8, by_f32 ? f32 : as), as) *
                   load(scales, {j, g}, {tn, 1}),
               a = load(x, {i, g}, {tm, 128});
          acc = how == 0   ? mma(a, transpose(b), acc)
                : how == 1 ? mma(b, transpose(a), acc)
                           : acc + b * a;
        }
        Tile y = astype(how == 0   ? acc
                        : how == 1 ? transpose(acc)
                                   : reshape(sum(acc, 1), {1, tn}),
                        out.dtype());
        if (out.rank() == 2)
          store(out, {i, j}, y);
        else
          store(out, {bid(2), i, j}, expand_dims(y, 0));
      });
  const int64_t m = out.shape(0), width = out.shape(1);
  const Grid grid(cdiv(m, tm), cdiv(width, tn), splits);
  if (splits == 1) return Call(kernel, grid, x, w, scales, out, tm, tn, how, by_f32);
  const Temporary part = scratch({splits, m, width}, f32);
  return Call(kernel, grid, x, w, scales, part, tm, tn, how, by_f32)
      .followed_by(Call(add_parts, {cdiv(width, 256), m}, part, out, round_up(splits)));
}

// DeepSeek's scales: (m, k / 128) and (n / 128, k / 128). tn is at most 128; `fused` writes fma.
PROGRAM(block_fp8, Tensor x, Tensor w, Tensor xs, Tensor ws, Tensor out, int64_t tm, int64_t tn,
        bool fused) {
  static const Kernel kernel(
      "block_fp8", [](View x, View w, View xs, View ws, View out, int tm, int tn, bool fused) {
        Tile i = bid(0), j = bid(1), acc = zeros({tm, tn}, f32);
        for (Tile g : range(num_tiles(x, 1, 128))) {
          Tile part = mma(load(x, {i, g}, {tm, 128}), transpose(load(w, {j, g}, {tn, 128})),
                          zeros({tm, tn}, f32));
          Tile scale = load(xs, {i, g}, {tm, 1}) * load(ws, {j * tn / 128, g}, {});
          acc = fused ? fma(part, scale, acc) : acc + part * scale;
        }
        store(out, {i, j}, astype(acc, out.dtype()));
      });
  return Call(kernel, {cdiv(out.shape(0), tm), cdiv(out.shape(1), tn)}, x, w, xs, ws, out, tm, tn,
              fused);
}

} // namespace gallery
