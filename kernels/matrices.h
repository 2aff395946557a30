// What the matrix products share: tiles of a matrix or of a batch, and operands in a usable form.
#pragma once

#include "checks.h"

namespace tilejit::kernels {

/// A tile of a matrix, or of matrix `batch` along a first axis.
inline Tile load_matrix(const View& x, const Tile& batch, const Tile& i, const Tile& j,
                        int64_t rows, int64_t columns, Location at = Location::here()) {
  if (x.rank() == 2) return load(x, {i, j}, {rows, columns}, {}, at);
  return reshape(load(x, {batch, i, j}, {1, rows, columns}, {}, at), {rows, columns});
}

inline void store_matrix(const View& out, const Tile& batch, const Tile& i, const Tile& j,
                         const Tile& tile) {
  if (out.rank() == 2) return store(out, {i, j}, astype(tile, out.dtype()));
  store(out, {batch, i, j}, expand_dims(astype(tile, out.dtype()), 0));
}

inline int64_t batches_of(const Tensor& x) { return x.rank() == 3 ? x.shape(0) : 1; }

/// The most bytes, up to 16, that one access can move anywhere in these matrices.
int64_t vector_bytes(const Tensor& x);

/// A temporary whose matrices lie by rows or by columns, each starting a cache line.
Temporary aligned_matrices(const Shape& shape, DType dtype, bool by_rows);

/// An operand in the form that tensor cores take fastest, and the call that puts it there.
struct Repacked {
  Temporary operand;
  Call copy;
};

/// Empty where the copy would not pay. `k_axis` is -1 for A and -2 for B, and `uses` is how many
/// products each element enters.
std::optional<Repacked> repack(const Tensor& x, int k_axis, int64_t uses, Location at);

} // namespace tilejit::kernels
