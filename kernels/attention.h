// What attention and its gradients share: the checks, a block's sequence, and the mask.
#pragma once

#include "softmax.h"

namespace tilejit::kernels {

/// A checked problem. Kernels see a ragged batch as one long sequence, which they slice.
struct AttentionProblem {
  AttentionProblem(const Checks& check, const Tensor& q, const Tensor& k, const Tensor& v,
                   const Tensor& out, const AttentionOptions& options);

  /// As (batch, heads, length, ...).
  Tensor by_head(const Tensor& x) const;
  /// A block for each `tile` tokens of each head of `x`.
  Grid grid(const Tensor& x, int64_t tile, Location at) const;

  bool is_ragged;
  Tensor query_starts, key_starts; ///< unread unless the batch is ragged
  int64_t sequences;               ///< a bound on a ragged batch's; else 0
  int64_t size, value_size, window;
  ScoreScales scales;
};

/// The sequence that a block works on, and which tile of it.
struct Place {
  Tile sequence, batch, tile;
  bool is_ragged;

  /// Ragged sequence s has the blocks from starts[s] / extent + s, which are always enough.
  Place(const Tile& block, const View& starts, int64_t sequences, int64_t extent)
      : sequence(bid(2)), batch(bid(2)), tile(block), is_ragged(sequences > 0) {
    if (!is_ragged) return;
    const Tile numbers = arange(sequences), firsts = start(starts, numbers) / extent + numbers;
    sequence = sum(astype(numbers > 0 && numbers < starts.shape(0) - 1 && firsts <= block, i32));
    tile = block - start(starts, sequence) / extent - sequence;
  }

  static Tile start(const View& starts, const Tile& number) {
    return astype(clamp(gather(starts, {number}), 0, INT32_MAX), i32);
  }

  /// This sequence's tokens.
  View of(const View& x, const View& starts) const {
    return is_ragged ? x.slice(2, start(starts, sequence), start(starts, sequence + 1)) : x;
  }
};

/// Query i sees the keys from first_key(i) up to end_key(i), and likewise for a key's queries.
struct Band {
  Tile queries, keys;
  Causal causal;
  int64_t window;

  Tile first_key(const Tile& i) const {
    return window ? maximum(i + shift() - window + 1, 0) : Tile(0);
  }
  Tile end_key(const Tile& i) const {
    return reach() ? minimum(i + shift() + reach(), keys) : keys;
  }
  Tile first_query(const Tile& j) const {
    return reach() ? maximum(j - shift() - reach() + 1, 0) : Tile(0);
  }
  Tile end_query(const Tile& j) const {
    return window ? minimum(j - shift() + window, queries) : queries;
  }

  /// Whether any of `tm` queries from i misses any of `tn` keys from j.
  Tile cuts(const Tile& i, int64_t tm, const Tile& j, int64_t tn) const {
    const Tile ends = j + tn > end_key(i);
    return window ? ends || j < first_key(i + tm - 1) : ends;
  }
  /// Whether queries i see keys j + `offsets`.
  Tile sees(const Tile& i, const Tile& j, const Tile& offsets) const {
    const Tile before_end = offsets < end_key(i) - j;
    return window ? before_end && offsets >= first_key(i) - j : before_end;
  }

  Tile shift() const { return causal == Causal::bottom_right ? keys - queries : Tile(0); }
  int64_t reach() const { return causal == Causal::none ? window : 1; }
};

inline Tile column(const Tile& x) { return expand_dims(x, -1); }

} // namespace tilejit::kernels
