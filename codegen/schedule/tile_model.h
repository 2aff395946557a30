// How long a launch takes with one tile or another. Unlike the model in cost.h, it needs no code to
// look at, since it is asked at launch about hundreds of tiles.
//
// A trip takes as long as the slowest of its products, its loads and its other arithmetic. The grid
// takes as many rounds as it has tiles for each SM, and no less than memory needs. So large tiles
// load less for each multiply-add, and small ones fill the chip.
#pragma once

#include "analysis/associative.h"
#include "analysis/free_axes.h"
#include "request.h"

namespace tilejit::codegen {

/// For each axis of the grid, and then for the main loop.
template <class T> using ForAxes = std::array<T, stepped_axes>;

/// A launch, cut into tiles.
struct Cut {
  ForAxes<int> extents;   ///< of the free axes, and 0 for the others
  ForAxes<int64_t> tiles; ///< blocks and trips
  /// How much of each extent lies inside the tensors, on average.
  ForAxes<double> filled = {1, 1, 1, 1};
  /// A mask of the arguments whose rows do not start at lines.
  uint64_t straddling = 0;
  int shares = 1;
  int paired_axis = -1;
  bool alternates = false; ///< as in Tiling
  /// Whether the rows of a tile differ in their trips, so that the last keep the old sums too.
  bool is_ragged = false;

  /// With the partner of an odd one out.
  int64_t blocks() const {
    int64_t count = 1;
    for (int axis = 0; axis < loop_axis; ++axis)
      count *= round_up(tiles[axis], 1 + (axis == paired_axis));
    return count;
  }
};

class TileModel {
public:
  TileModel(const Function& function, const Request& request, const FreeAxes& free,
            ArrayRef<Partial> partials);

  bool multiplies() const { return !products_.empty(); }
  bool uses_wgmma() const;
  /// Whether a loop works out addresses element by element, at a cost that is not modelled.
  bool gathers() const { return gathers_; }
  /// Where tensor cores take no fp8, threads widen it, and each element takes a register.
  bool widens() const {
    return size_of(products_[0].dtype) == 1 && !target_.has_tensor_cores(products_[0].dtype);
  }
  /// The bytes of an operand's element.
  int element_bytes() const { return widens() ? 4 : size_of(products_[0].dtype); }
  /// Whether the axis is the rows or the columns of a product.
  bool spans_product(int axis) const;
  /// The free axis that is the rows of the first product, or -1.
  int row_axis() const { return products_[0].m.axis; }
  /// Whether neighbours along the axis could take turns to fetch an operand.
  bool may_pair(int axis) const;
  void forbid_pairs(int axes) { unpaired_axes_ |= axes; }
  /// Whether one warpgroup could hold the tile.
  bool may_alternate(const Cut& cut) const;
  /// Those for `Cut::straddling`.
  uint64_t straddling(function_ref<ir::Bits(const ir::Input&)> input) const;
  /// Those of them that would straddle with any number of rows.
  uint64_t whatever_the_rows(uint64_t straddling) const;
  /// What one trip stages in shared memory.
  double stage_bytes(const Cut& cut) const;
  /// The elements that a partial result takes in the workspace, where the free axes are this long.
  int64_t partial_size(int partial, const ForAxes<int64_t>& lengths) const;

  /// Whether the kernel that combines partial results has so many, of so few shares each, that it
  /// is better spent on elements than on shares.
  bool combines_in_large_tiles(const Cut& cut) const;

  /// Whether registers and shared memory hold it well.
  bool fits(const Cut& cut) const;
  double cycles(const Cut& cut) const;

private:
  /// An extent: that of a free axis, or else a constant.
  struct Side {
    int axis;
    int64_t fixed;
    int64_t in(const Cut& cut) const { return axis < 0 ? fixed : cut.extents[axis]; }
  };
  struct Tile {
    SmallVector<Side, 3> sides;
    double weight; ///< bytes or instructions for each element
    bool is_in_loop;
    int contiguous_side = -1;
    int varies = 0;                      ///< a mask of the axes along which it is another tile
    std::optional<ir::Input> pitch = {}; ///< the stride between the rows of an access
    bool suits_tma = false;
    double in(const Cut& cut) const;
    bool straddles(const Cut& cut) const { return pitch && cut.straddling >> pitch->argument & 1; }
  };
  struct Product {
    Side m, n, k;
    double batches;
    DType dtype;
    bool is_in_loop;
    /// For each operand, whether threads make it, and else whether it lies along M or N.
    std::array<bool, 2> is_computed = {}, lies_across = {};
    std::array<bool, 2> is_invariant = {};
    /// Whether both sides are free, and neither is a power of two.
    bool is_doubly_uneven(const Cut& cut) const;
  };

  Tile tile_of(const FreeAxes& free, const void* node, const Type& type, double weight,
               const Op& op) const;
  void add(const FreeAxes& free, const MemoryAnalysis& memory, const Op& op);
  double product_cycles(const Product& product, const Cut& cut) const;
  double fetched(const Tile& load, const Cut& cut) const;
  struct Lines {
    double live, dead, a_row;
  };
  Lines lines(const Tile& load, const Cut& cut) const;
  double store_cycles(const Tile& store, const Cut& cut) const;
  double part_cycles(const Cut& cut, bool is_in_loop) const;
  double memory_cycles(const Cut& cut) const;

  Target target_;
  std::vector<Product> products_;
  std::vector<Tile> loads_, stores_, arithmetic_, accumulators_, partials_;
  bool has_narrow_stores_ = false, gathers_ = false;
  int unpaired_axes_ = 0; ///< a mask of those along which blocks take different steps
};

} // namespace tilejit::codegen
