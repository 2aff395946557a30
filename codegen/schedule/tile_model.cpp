#include "schedule/tile_model.h"

#include "analysis/products.h"
#include "schedule/code_size.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

// These were fitted to an H100's times for many tiles on random shapes. The first are cycles.
constexpr double a_trip = 41, a_tile = 300, a_turn = 170, a_kernel = 4100, a_share = 63,
                 a_pair = 360;
constexpr double a_box = 46, a_dead_line = 1.4, shortest_paired_trip = 230,
                 shortest_turned_step = 30;
/// Bytes a cycle, for one SM.
constexpr double store_rate = 36, streaming_rate = 16;
/// Partial results go out and come back at this part of the rate of loads.
constexpr double partial_rate = 0.091;
/// Of a load's time at the target's rate: the least, and the L2's share when idle and when crowded.
constexpr double arriving_part = 0.56, idle_part = 0.44, crowded_part = 0.61;
/// What the L2 is spared by multicast, and by merging requests for the same line.
constexpr double multicast_gain = 1.7, merged_crowding = 0.76;
/// How much longer some things take: rows that straddle lines, or are shorter than one; products
/// and stores of uneven extents; the store of a tile that leaves few registers; and one
/// warpgroup's.
constexpr double if_straddling = 1.6, if_short = 1.11, if_uneven = 1.08, if_doubly_uneven = 1.03,
                 if_uneven_store = 1.6, if_huge_store = 1.2, if_alone = 1.2;
/// Memory gives its most only when this part of the SMs ask, and loses this for each that does not.
constexpr double enough_sms = 0.93, loss_by_sms = 0.24;
/// mma.sync starts each trip with its first operands still to read.
constexpr double a_synchronous_trip = 120;

/// Two things that go on at once, though never perfectly.
double overlapped(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}

/// The same, where one runs far ahead of the other.
double decoupled(double a, double b) { return std::sqrt(overlapped(a * a, b * b)); }

bool is_uneven(int64_t extent) { return extent % 64 && !is_power_of_two(extent); }

double real(int64_t count) { return static_cast<double>(count); }

} // namespace

double TileModel::Tile::in(const Cut& cut) const {
  double total = weight;
  for (const Side& side : sides) total *= real(side.in(cut));
  return total;
}

bool TileModel::Product::is_doubly_uneven(const Cut& cut) const {
  return m.axis >= 0 && n.axis >= 0 && !is_power_of_two(m.in(cut)) && !is_power_of_two(n.in(cut));
}

TileModel::TileModel(const Function& function, const Request& request, const FreeAxes& free,
                     ArrayRef<Partial> partials)
    : target_(request.target) {
  const MemoryAnalysis memory(function, request.facts);
  ir::walk(*function.body, [&](const Op& op) { add(free, memory, op); });
  for (const Value* sum : free.loop ? ArrayRef<Value*>(free.loop->results) : ArrayRef<Value*>())
    accumulators_.push_back(tile_of(free, sum, sum->type, size_of(sum->type.dtype), *free.loop));
  for (const Value* sum : llvm::map_range(partials, [](const Partial& p) { return p.value; }))
    partials_.push_back(tile_of(free, sum, sum->type, size_of(sum->type.dtype), *free.loop));
}

TileModel::Tile TileModel::tile_of(const FreeAxes& free, const void* node, const Type& type,
                                   double weight, const Op& op) const {
  Tile tile{{}, weight, free.loop && op.is_inside(*free.loop)};
  for (const int64_t extent : type.shape) tile.sides.push_back({-1, extent});
  for (int axis = 0; axis < stepped_axes; ++axis) {
    const FreeAxis& along = free.axes[axis];
    if (along.extent && along.place_in(node) >= 0) tile.sides[along.place_in(node)].axis = axis;
    if (llvm::any_of(op.operands, [&](const Value* x) { return along.dependents.contains(x); }))
      tile.varies |= 1 << axis;
  }
  return tile;
}

void TileModel::add(const FreeAxes& free, const MemoryAnalysis& memory, const Op& op) {
  const auto of = [&](const Value* x, double weight) {
    return tile_of(free, x, x->type, weight, op);
  };
  // The partner of an odd block out must be harmless once its stores are left out.
  for (int axis = 0; axis < loop_axis; ++axis)
    if (op.opcode == Opcode::atomic ||
        (op.kind() == OpKind::effect && op.opcode != Opcode::tile_store) ||
        (op.kind() == OpKind::control &&
         (op.opcode == Opcode::do_while || free.axes[axis].dependents.contains(op.control()))))
      unpaired_axes_ |= 1 << axis;
  if (MemoryOp::matches(op)) {
    const MemoryOp access(op);
    const Type type = access.tile();
    const Addressing addressing = memory.addressing(access);
    Tile tile = tile_of(free, &op, type, size_of(type.dtype), op);
    for (int side = 0; side < type.rank() && addressing.contiguous_bits; ++side)
      if (type.axis_mask(side) & addressing.order[0]) tile.contiguous_side = side;
    if (addressing.contiguous_bits < type.bits() && addressing.axis >= 0) {
      const int axis =
          access.window().moves[log2_of(addressing.order[addressing.contiguous_bits])].axis;
      if (access.view().is_whole_argument() && access.has_scalar_indices())
        tile.pitch = {ir::Input::Kind::stride, access.view().argument(), axis};
    }
    tile.suits_tma = access.has_scalar_indices() && !access.mask() && memory.is_read_only(access) &&
                     size_of(type.dtype) << addressing.vector_bits == max_vector_bytes;
    (access.writes() ? stores_ : loads_).push_back(tile);
    gathers_ |= !access.writes() && op.enclosing_loop() && !access.has_scalar_indices();
    has_narrow_stores_ |= access.writes() && addressing.vector_bits == 0 && type.size() > 256;
  } else if (op.opcode == Opcode::mma) {
    const Tile left = of(op.operands[0], 1),
               sum = of(op.result(), size_of(op.result()->type.dtype));
    const Dims& shape = op.result()->type.shape;
    products_.push_back({sum.sides.end()[-2], sum.sides.back(), left.sides.back(),
                         real(op.result()->type.live_size() / shape.back() / shape.end()[-2]),
                         op.operands[0]->type.dtype, sum.is_in_loop});
    for (const int i : {0, 1}) {
      const Rearranged operand = look_through_rearranges(op.operands[i]);
      const Op* load = operand.source->defined_by(Opcode::tile_load);
      const Type& type = op.operands[i]->type;
      const bool is_fresh =
          sum.is_in_loop && operand.source->def && operand.source->def->is_inside(*free.loop);
      products_.back().is_invariant[i] = !is_fresh;
      products_.back().is_computed[i] = !load && is_fresh && type.dtype != tf32;
      products_.back().lies_across[i] =
          load && operand.source->type.bits() &&
          operand.to_source.inputs_reaching(memory.addressing(MemoryOp(*load)).order[0]) &
              type.axis_mask(type.rank() - 2 + i);
    }
    // One that starts afresh needs registers of its own.
    if (op.operands[2]->defined_by(Opcode::broadcast) && (sum.is_in_loop || !free.loop))
      accumulators_.push_back(sum);
  } else if (op.kind() == OpKind::elementwise || op.opcode == Opcode::reduce) {
    const Value* tile = op.opcode == Opcode::reduce ? op.operands[0] : op.result();
    // A run of ops on one shape is one entry, so that a long kernel costs no more to ask about.
    const Tile work = of(tile, instructions_an_element(op));
    const auto same = [](const Side& a, const Side& b) {
      return a.axis == b.axis && a.fixed == b.fixed;
    };
    const auto like = llvm::find_if(arithmetic_, [&](const Tile& other) {
      return other.is_in_loop == work.is_in_loop &&
             std::equal(work.sides.begin(), work.sides.end(), other.sides.begin(),
                        other.sides.end(), same);
    });
    like == arithmetic_.end() ? arithmetic_.push_back(work) : void(like->weight += work.weight);
  }
}

bool TileModel::uses_wgmma() const {
  return multiplies() && llvm::all_of(products_, [&](const Product& product) {
           return target_.has_wgmma(product.dtype) && product.batches == 1;
         });
}

bool TileModel::spans_product(int axis) const {
  return llvm::any_of(products_, [&](const Product& product) {
    return product.m.axis == axis || product.n.axis == axis;
  });
}

bool TileModel::may_pair(int axis) const {
  return target_.has_multicast() && uses_wgmma() && !(unpaired_axes_ >> axis & 1) &&
         llvm::any_of(loads_, [&](const Tile& load) {
           return load.is_in_loop && load.suits_tma && !(load.varies >> axis & 1);
         });
}

uint64_t TileModel::straddling(function_ref<ir::Bits(const ir::Input&)> input) const {
  uint64_t arguments = 0;
  for (const Tile& access : llvm::concat<const Tile>(loads_, stores_))
    if (access.pitch && input(*access.pitch) * int(access.weight) % line_bytes)
      arguments |= uint64_t{1} << access.pitch->argument;
  return arguments;
}

uint64_t TileModel::whatever_the_rows(uint64_t straddling) const {
  for (const Tile& access : llvm::concat<const Tile>(loads_, stores_))
    if (access.pitch && access.contiguous_side >= 0 &&
        access.sides[access.contiguous_side].axis == row_axis())
      straddling &= ~(uint64_t{1} << access.pitch->argument);
  return straddling;
}

bool TileModel::may_alternate(const Cut& cut) const {
  constexpr double most_sums = 128 * 192 * 4;
  double sums = 0;
  for (const Tile& sum : accumulators_) sums += sum.in(cut);
  // A loop that works on each trip's results needs two warpgroups at a time.
  if (llvm::any_of(accumulators_, [](const Tile& sum) { return sum.is_in_loop; })) return false;
  return uses_wgmma() && !has_narrow_stores_ && !gathers_ && sums <= most_sums &&
         llvm::all_of(products_, [&](const Product& p) {
           return p.is_in_loop && !p.is_computed[0] && !p.is_computed[1] &&
                  (p.m.in(cut) % 64 == 0 || p.n.in(cut) % 64 == 0);
         });
}

int64_t TileModel::partial_size(int partial, const ForAxes<int64_t>& lengths) const {
  int64_t size = 1;
  for (const Side& side : partials_[partial].sides)
    size *= side.axis < 0 ? padded(side.fixed) : lengths[side.axis];
  return size;
}

/// TMA fetches a row in whole lines.
double TileModel::fetched(const Tile& load, const Cut& cut) const {
  if (load.contiguous_side < 0) return load.in(cut);
  const int64_t row = load.sides[load.contiguous_side].in(cut),
                line = line_bytes / int(load.weight);
  return load.in(cut) / real(row) * real(std::min(round_up(row, line), padded(row)));
}

/// The L2 takes as long over part of a line as over all of it.
TileModel::Lines TileModel::lines(const Tile& load, const Cut& cut) const {
  if (load.contiguous_side < 0) return {load.in(cut) / line_bytes, 0, 0};
  const double row = real(load.sides[load.contiguous_side].in(cut)) * load.weight;
  const double whole = std::ceil(row / line_bytes), all = load.in(cut) / row * whole;
  const bool straddles = load.straddles(cut) || (whole > 1 && whole * line_bytes > row);
  double live = all;
  for (const Side& side : load.sides)
    if (side.axis >= 0 && side.axis != loop_axis) live *= cut.filled[side.axis];
  return {live * (straddles ? if_straddling : 1), all - live, whole};
}

double TileModel::stage_bytes(const Cut& cut) const {
  double bytes = 0;
  for (const Tile& load : loads_) bytes += load.is_in_loop ? fetched(load, cut) : 0;
  return bytes;
}

bool TileModel::fits(const Cut& cut) const {
  double sums = 0, operands = 0, in_registers = 0;
  int matrices = 0;
  for (const Tile& sum : accumulators_)
    if (llvm::count_if(sum.sides, [&](const Side& side) { return side.in(cut) > 1; }) > 1)
      sums += sum.in(cut), ++matrices;
  for (const Product& product : products_) {
    const int64_t m = product.m.in(cut), n = product.n.in(cut);
    // Three warpgroups can share 192 rows, whatever the columns.
    if (product.is_doubly_uneven(cut) && m != 192 && n != 192) return false;
    double made = 0;
    for (const int i : {0, 1}) {
      const double bytes =
          product.batches * real((i ? n : m) * product.k.in(cut)*size_of(product.dtype));
      // What is not fetched anew on each trip stays in shared memory.
      if (product.is_invariant[i]) operands += bytes;
      if (product.is_computed[i]) made = made ? std::min(made, bytes) : bytes;
    }
    in_registers = std::max(in_registers, made);
  }
  constexpr double KiB = 1024;
  double most = (widens() ? 32 : 64) * KiB;
  if (target_.has_tensor_cores(products_[0].dtype) && !has_narrow_stores_ &&
      (uses_wgmma() || (products_.size() == 1 && !target_.emulates_mma_sync(products_[0].dtype))))
    most = uses_wgmma() && matrices == 1 && !products_[0].is_computed[0] &&
                   !products_[0].is_computed[1]
               ? 160 * KiB
               : 128 * KiB;
  double kept = 0;
  for (const Tile& sum : accumulators_) kept += cut.is_ragged && !sum.is_in_loop ? sum.in(cut) : 0;
  if (sums + in_registers + kept > (kept && !uses_wgmma() ? most : 160 * KiB)) return false;
  // With no asynchronous copies, the next trip's operands wait in registers.
  if (!target_.has_cp_async() &&
      stage_bytes(cut) > std::max(sums > 64 * KiB ? sums * 3 / 8 : sums / 3, (96 * KiB - sums) / 2))
    return false;
  // A trip that is deep, and cannot be cut, is long enough to hide one fill.
  const bool is_deep =
      !cut.extents[loop_axis] && products_[0].k.in(cut)*element_bytes() > line_bytes;
  const int stages = target_.has_cp_async() ? 3 - is_deep : 1;
  return sums <= most && operands + stages * stage_bytes(cut) <= target_.shared_per_block * 0.89;
}

double TileModel::product_cycles(const Product& product, const Cut& cut) const {
  const int64_t m = product.m.in(cut), n = product.n.in(cut);
  const double bytes = product.batches * real(product.k.in(cut)*size_of(product.dtype));
  // Small tiles spend their time reading operands from shared memory.
  const double reuse = 2 * real(m * n) / real(m + n);
  if (!target_.has_tensor_cores(product.dtype)) {
    const double rate = size_of(product.dtype) == 8 ? 48 : 100;
    return real(m * n) * bytes / size_of(product.dtype) / rate * std::hypot(1, 64 / reuse);
  }
  double least = real(round_up(std::max(m, n), 16) * round_up(std::min(m, n), 8)) * bytes /
                 size_of(product.dtype) / target_.mma_rate_of(product.dtype) *
                 std::hypot(1, 56 / reuse);
  least += a_synchronous_trip;
  for (const int right : {1, 0}) {
    const int64_t rows = right ? m : n, columns = right ? n : m;
    if (!uses_wgmma() || rows <= 32) continue;
    // An operand that lies across K is read in whole lines.
    const double width =
        real(product.lies_across[right] ? std::min(round_up(columns, 64), padded(columns))
                                        : round_up(columns, 8));
    // Only the left operand can stay in registers. A narrow step is no quicker than one of 32.
    const double reading =
                     (std::max(width, 32.0) + (product.is_computed[!right] ? 0 : 64)) / shared_rate,
                 writing = product.is_computed[right] ? 4 * width * bytes / shared_rate : 0;
    const double unevenness =
        ((rows > 64 && rows % 64) || (columns > 64 && columns % 64) ? if_uneven : 1) *
        (product.is_doubly_uneven(cut) ? if_doubly_uneven : 1);
    const double step = product.lies_across[!right] && rows <= 64 ? shortest_turned_step : 0;
    least = std::min(
        least, unevenness * real(cdiv(rows, 64)) * bytes *
                       std::max({width * 32 / wgmma_rate, reading,
                                 step / (product_step(product.dtype) * size_of(product.dtype))}) +
                   writing);
  }
  return least;
}

double TileModel::store_cycles(const Tile& store, const Cut& cut) const {
  constexpr double roomy_tile = 128 * 256;
  const bool suits_tma =
      llvm::none_of(store.sides, [&](const Side& side) { return is_uneven(side.in(cut)); });
  return store.in(cut) / store_rate * (suits_tma ? 1 : if_uneven_store) *
         (store.in(cut) / store.weight > roomy_tile ? if_huge_store : 1);
}

/// For one trip, or for what a tile does outside the loop.
double TileModel::part_cycles(const Cut& cut, bool is_in_loop) const {
  // Blocks that start together ask for the same lines at once, and the L2 merges such requests.
  const int64_t blocks = cut.blocks() * cut.shares;
  const bool is_merged = blocks <= target_.sms && !cut.straddling;
  const double crowding =
      real(blocks) / real(round_up(blocks, target_.sms)) * (is_merged ? merged_crowding : 1);

  double multiplying = 0, arriving = 0, requested = 0, issuing = 0, computing = 0;
  for (const Product& product : products_)
    if (product.is_in_loop == is_in_loop) multiplying += product_cycles(product, cut);
  for (const Tile& load : loads_) {
    if (load.is_in_loop != is_in_loop) continue;
    const bool is_shared =
        cut.paired_axis >= 0 && load.suits_tma && !(load.varies >> cut.paired_axis & 1);
    const Lines found = lines(load, cut);
    arriving += fetched(load, cut);
    requested += found.live * line_bytes / (is_shared && !is_merged ? multicast_gain : 1);
    if (load.suits_tma && target_.has_tma())
      issuing += a_box * found.a_row + a_dead_line * found.dead;
  }
  for (const Tile& work : arithmetic_)
    if (work.is_in_loop == is_in_loop) computing += work.in(cut) / warpgroup_size;
  // Warpgroups cannot share 64 rows of an uneven width, and one alone issues at half the rate.
  if (const int64_t m = products_[0].m.in(cut), n = products_[0].n.in(cut);
      !is_in_loop && !cut.alternates && uses_wgmma() && std::min(m, n) == 64 && std::max(m, n) % 64)
    computing *= 2;
  for (const Tile& store : stores_)
    if (store.is_in_loop == is_in_loop && cut.shares == 1) computing += store_cycles(store, cut);
  const double loading =
      std::max({arriving_part * arriving / target_.load_rate,
                requested * (idle_part + crowded_part * crowding) / target_.load_rate, issuing,
                is_in_loop && cut.paired_axis >= 0 ? shortest_paired_trip : 0});
  // Threads that make operands or use results are not starting products meanwhile.
  const bool is_one_warpgroup = cut.alternates || llvm::any_of(products_, [&](const Product& p) {
                                  return uses_wgmma() && (p.is_computed[0] || p.is_computed[1]) &&
                                         std::min(p.m.in(cut), p.n.in(cut)) > 32 &&
                                         (p.is_computed[0] ? p.m : p.n).in(cut) <= 64;
                                });
  const double working =
      is_one_warpgroup ? multiplying + computing : std::hypot(multiplying, computing);
  return overlapped(working, loading) + (is_in_loop ? a_trip : a_tile);
}

/// Each distinct tile comes from memory once.
double TileModel::memory_cycles(const Cut& cut) const {
  double bytes = 0;
  for (const Tile& tile : llvm::concat<const Tile>(loads_, stores_)) {
    const bool is_short = multiplies() && tile.is_in_loop && tile.contiguous_side >= 0 &&
                          real(tile.sides[tile.contiguous_side].in(cut)) * tile.weight < line_bytes;
    double total = tile.in(cut) * (is_short ? if_short : 1);
    for (int axis = 0; axis < stepped_axes; ++axis)
      if (tile.varies >> axis & 1 && (axis != loop_axis || tile.is_in_loop))
        total *= real(cut.tiles[axis]) * cut.filled[axis];
    bytes += total;
  }
  return bytes / (target_.memory_rate * target_.sms);
}

/// Each wave of small tiles waits for memory once. Large ones wait once for every few shares.
bool TileModel::combines_in_large_tiles(const Cut& cut) const {
  constexpr int small_tile = 8 * 64, blocks_an_sm = 2, shares_at_a_time = 4;
  const double elements = real(cut.blocks()) * partials_[0].in(cut) / partials_[0].weight *
                          cut.filled[0] * cut.filled[1];
  return elements >
         real(cdiv(cut.shares, shares_at_a_time) * small_tile * blocks_an_sm * target_.sms);
}

double TileModel::cycles(const Cut& cut) const {
  const int64_t blocks = cut.blocks() * cut.shares;
  const double trips = real(cdiv(cut.tiles[loop_axis], cut.shares));
  double partial_bytes = 0, total = 0;
  for (const Tile& partial : partials_)
    partial_bytes += cut.shares > 1 ? partial.in(cut)*cut.filled[0] * cut.filled[1] : 0;
  if (multiplies()) {
    const double rounds = real(cdiv(blocks, target_.sms));
    const double loop = trips * part_cycles(cut, true),
                 rest = part_cycles(cut, false) + partial_bytes / store_rate;
    // One warpgroup takes longer over an epilogue than two, but only the last is not hidden.
    const double busy =
        cut.alternates
            ? rounds * std::max(loop + a_turn, (loop + if_alone * rest) / 2) + if_alone * rest
            : rounds * (loop + rest);
    const double lacking = std::max(enough_sms - real(blocks) / target_.sms, 0.0);
    total = decoupled(busy, memory_cycles(cut) * (1 + loss_by_sms * lacking)) +
            (cut.paired_axis < 0 ? 0 : a_pair);
  } else {
    // A block that streams has only so much in flight, though a cluster can share its tile.
    const double bytes = stage_bytes(cut),
                 cluster = target_.has_clusters() ? std::clamp(bytes / 2048, 1.0, 8.0) : 1;
    total =
        overlapped(trips * std::max(bytes / cluster / streaming_rate, a_trip), memory_cycles(cut));
  }
  if (cut.shares == 1) return total;
  return total + a_kernel + (multiplies() ? a_share * cut.shares : 0) +
         real(blocks) * partial_bytes / (partial_rate * target_.load_rate * target_.sms);
}

} // namespace tilejit::codegen
