// Moving tiles to and from tensors. Elements outside a tensor load as padding and are never stored.
#pragma once

#include "tilejit/tile.h"

#pragma GCC visibility push(default)
namespace tilejit {

/// Whether the caches should drop the elements before others, or after.
enum class Eviction { normal, first, last };

struct LoadOptions {
  detail::Literal padding = 0;
  /// Axis i of the index and of the tile is axis order[i] of the view.
  std::vector<int> order = {};
  /// Elements from one tile to the next, an axis each. The tile's shape by default.
  Shape step = {};
  Eviction eviction = Eviction::normal;
};

struct StoreOptions {
  std::vector<int> order = {};
  Shape step = {};
  Eviction eviction = Eviction::normal;
};

/// `index` counts tiles. A tile with fewer axes than the view lies along its last ones, so an empty
/// `shape` loads one element as a scalar. A tile with more axes has extents of 1 to spare.
[[nodiscard]] Tile load(const View& view, const Indices& index, const Shape& shape,
                        const LoadOptions& options = {}, Location at = Location::here());
void store(const View& view, const Indices& index, const Operand& tile,
           const StoreOptions& options = {});

/// As `load` and `store`, but `offset` counts elements.
[[nodiscard]] Tile load_at(const View& view, const Indices& offset, const Shape& shape,
                           const LoadOptions& options = {}, Location at = Location::here());
void store_at(const View& view, const Indices& offset, const Operand& tile,
              const StoreOptions& options = {});

/// True where the same `load` reads the tensor, false where it pads.
[[nodiscard]] Tile in_bounds(const View& view, const Indices& index, const Shape& shape,
                             const LoadOptions& options = {}, Location at = Location::here());

/// How many tiles of `extent` elements cover `axis`.
[[nodiscard]] Tile num_tiles(const View& view, int axis, std::int64_t extent,
                             Location at = Location::here());

struct GatherOptions {
  std::optional<Tile> mask = {};
  detail::Literal padding = 0;
  Eviction eviction = Eviction::normal;
};

struct ScatterOptions {
  std::optional<Tile> mask = {};
  Eviction eviction = Eviction::normal;
};

/// `indices` count elements. They broadcast against each other, the mask and the values.
[[nodiscard]] Tile gather(const View& view, const Indices& indices,
                          const GatherOptions& options = {}, Location at = Location::here());
void scatter(const View& view, const Indices& indices, const Operand& values,
             const ScatterOptions& options = {});

enum class MemoryOrder { relaxed, acquire, release, acq_rel };
enum class MemoryScope { block, device, system };

struct AtomicOptions {
  std::optional<Tile> mask = {};
  MemoryOrder order = MemoryOrder::acq_rel;
  MemoryScope scope = MemoryScope::device;
};

/// Atomics index as `scatter` does. They return the old values, and 0 where nothing was touched.
Tile atomic_add(const View& view, const Indices& indices, const Operand& values,
                const AtomicOptions& options = {});
Tile atomic_min(const View& view, const Indices& indices, const Operand& values,
                const AtomicOptions& options = {});
Tile atomic_max(const View& view, const Indices& indices, const Operand& values,
                const AtomicOptions& options = {});
Tile atomic_and(const View& view, const Indices& indices, const Operand& values,
                const AtomicOptions& options = {});
Tile atomic_or(const View& view, const Indices& indices, const Operand& values,
               const AtomicOptions& options = {});
Tile atomic_xor(const View& view, const Indices& indices, const Operand& values,
                const AtomicOptions& options = {});
Tile atomic_xchg(const View& view, const Indices& indices, const Operand& values,
                 const AtomicOptions& options = {});
Tile atomic_cas(const View& view, const Indices& indices, const Operand& expected,
                const Operand& desired, const AtomicOptions& options = {});
/// Of the default order, a load only acquires and a store only releases.
[[nodiscard]] Tile atomic_load(const View& view, const Indices& indices,
                               const AtomicOptions& options = {}, Location at = Location::here());
void atomic_store(const View& view, const Indices& indices, const Operand& values,
                  const AtomicOptions& options = {});
/// Adds `tile` where `store` would put it. Each addition is a relaxed atomic.
void atomic_store_add(const View& view, const Indices& index, const Operand& tile,
                      const StoreOptions& options = {});

} // namespace tilejit
#pragma GCC visibility pop
