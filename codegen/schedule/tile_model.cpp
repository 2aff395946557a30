#include "schedule/tile_model.h"

#include "analysis/products.h"
#include "schedule/code_size.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

// In cycles, and bytes a cycle for one SM. They were fitted to an H100's times for many tiles on
// random shapes.
constexpr double a_trip = 40, a_tile = 500, a_kernel = 3200, a_share = 130, a_pair = 500,
                 a_box = 70;
constexpr double store_rate = 30, streaming_rate = 30;
/// Partial results go out and come back at this part of the rate of loads.
constexpr double partial_rate = 0.2;
/// Beyond this many sums, registers are short, and so are the ring and the store's buffer.
constexpr double roomy_tile = 128 * 256;
/// mma.sync starts each trip with its first operands still to read.
constexpr double a_synchronous_trip = 120;

/// Two things that go on at once, though never perfectly.
double overlapped(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}

/// The same, where one runs far ahead of the other.
double decoupled(double a, double b) { return std::sqrt(overlapped(a * a, b * b)); }

double real(int64_t count) { return static_cast<double>(count); }

} // namespace

double TileModel::Tile::in(const Cut& cut) const {
  double total = weight;
  for (const Side& side : sides) total *= real(side.in(cut));
  return total;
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
      products_.back().is_computed[i] = !load && sum.is_in_loop && type.dtype != tf32 &&
                                        operand.source->def &&
                                        operand.source->def->is_inside(*free.loop);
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

int64_t TileModel::partial_size(int partial, const Cut& cut) const {
  int64_t size = 1;
  for (const Side& side : partials_[partial].sides) size *= padded(side.in(cut));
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
double TileModel::lines(const Tile& load, const Cut& cut) const {
  if (load.contiguous_side < 0) return load.in(cut) / line_bytes;
  const double row = real(load.sides[load.contiguous_side].in(cut)) * load.weight;
  const double whole = std::ceil(row / line_bytes);
  const bool straddles = load.straddles(cut) || (whole > 1 && whole * line_bytes > row);
  double rows = load.in(cut) / row;
  for (const Side& side : load.sides)
    if (side.axis >= 0 && side.axis != loop_axis) rows *= cut.filled[side.axis];
  return rows * whole * (straddles ? 1.8 : 1);
}

double TileModel::stage_bytes(const Cut& cut) const {
  double bytes = 0;
  for (const Tile& load : loads_) bytes += load.is_in_loop ? fetched(load, cut) : 0;
  return bytes;
}

bool TileModel::fits(const Cut& cut) const {
  double sums = 0, operands = 0;
  int matrices = 0;
  for (const Tile& sum : accumulators_)
    if (llvm::count_if(sum.sides, [&](const Side& side) { return side.in(cut) > 1; }) > 1)
      sums += sum.in(cut), ++matrices;
  for (const Product& product : products_) {
    const int64_t m = product.m.in(cut), n = product.n.in(cut);
    if (!is_power_of_two(m) && !is_power_of_two(n) && product.m.axis >= 0 && product.n.axis >= 0)
      return false;
    // What is not fetched anew on each trip stays in shared memory.
    for (const Side& side : {product.m, product.n})
      if (!product.is_in_loop || (product.k.axis < 0 && side.axis >= 0))
        operands += product.batches * real(side.in(cut)*product.k.in(cut)*size_of(product.dtype));
  }
  constexpr double KiB = 1024;
  double most = (widens() ? 32 : 64) * KiB;
  if (target_.has_tensor_cores(products_[0].dtype) && target_.has_cp_async() &&
      !has_narrow_stores_ &&
      (uses_wgmma() || (products_.size() == 1 && !target_.emulates_mma_sync(products_[0].dtype))))
    most = uses_wgmma() && matrices == 1 && !products_[0].is_computed[0] &&
                   !products_[0].is_computed[1]
               ? 160 * KiB
               : 128 * KiB;
  // With no asynchronous copies, the next trip's operands wait in registers.
  if (!target_.has_cp_async() && stage_bytes(cut) > std::max(sums / 3, (96 * KiB - sums) / 2))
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
    const double unevenness = (rows > 64 && rows % 64) || (columns > 64 && columns % 64) ? 1.03 : 1;
    least = std::min(least, unevenness * real(cdiv(rows, 64)) * bytes *
                                    std::max(width * 32 / wgmma_rate, reading) +
                                writing);
  }
  return m * n > roomy_tile ? 1.05 * least : least;
}

/// For one trip, or for what a tile does outside the loop. `crowding` is 1 when all SMs ask the L2.
double TileModel::part_cycles(const Cut& cut, bool is_in_loop, double crowding) const {
  double multiplying = 0, arriving = 0, requested = 0, issuing = 0, computing = 0;
  for (const Product& product : products_)
    if (product.is_in_loop == is_in_loop) multiplying += product_cycles(product, cut);
  for (const Tile& load : loads_) {
    if (load.is_in_loop != is_in_loop) continue;
    const bool is_shared =
        cut.paired_axis >= 0 && load.suits_tma && !(load.varies >> cut.paired_axis & 1);
    arriving += fetched(load, cut);
    requested += lines(load, cut) * line_bytes / (1 + is_shared);
    if (load.suits_tma && load.contiguous_side >= 0 && target_.has_tma())
      issuing += a_box * std::ceil(real(load.sides[load.contiguous_side].in(cut)) * load.weight /
                                   line_bytes);
  }
  for (const Tile& work : arithmetic_)
    if (work.is_in_loop == is_in_loop) computing += work.in(cut) / warpgroup_size;
  for (const Tile& store : stores_)
    if (store.is_in_loop == is_in_loop && cut.shares == 1)
      computing +=
          store.in(cut) / store_rate * (store.in(cut) / store.weight > roomy_tile ? 1.3 : 1);
  const double loading = std::max(
      std::max(0.65 * arriving, requested * (0.35 + 0.5 * crowding)) / target_.load_rate, issuing);
  // Threads that make operands or use results are not starting products meanwhile.
  return overlapped(std::hypot(multiplying, computing), loading) + (is_in_loop ? a_trip : a_tile);
}

/// Each distinct tile comes from memory once.
double TileModel::memory_cycles(const Cut& cut) const {
  double bytes = 0;
  for (const Tile& tile : llvm::concat<const Tile>(loads_, stores_)) {
    double total = tile.in(cut);
    for (int axis = 0; axis < stepped_axes; ++axis)
      if (tile.varies >> axis & 1 && (axis != loop_axis || tile.is_in_loop))
        total *= real(cut.tiles[axis]) * cut.filled[axis];
    bytes += total;
  }
  return bytes / (target_.memory_rate * target_.sms);
}

double TileModel::cycles(const Cut& cut) const {
  const int64_t blocks = cut.blocks() * cut.shares;
  const double trips = real(cdiv(cut.tiles[loop_axis], cut.shares));
  double partial_bytes = 0, total = 0;
  for (const Tile& partial : partials_) partial_bytes += cut.shares > 1 ? partial.in(cut) : 0;
  if (multiplies()) {
    const double rounds = real(cdiv(blocks, target_.sms));
    // Blocks that start together ask for the same lines at once, and the L2 merges such requests.
    const double crowding =
        real(blocks) / rounds / target_.sms * (rounds == 1 && !cut.straddling ? 0.6 : 1);
    const double tile = trips * part_cycles(cut, true, crowding) +
                        part_cycles(cut, false, crowding) + partial_bytes / store_rate;
    // Memory gives its most only when some three quarters of the SMs ask.
    const double lacking = std::max(0.75 - real(blocks) / target_.sms, 0.0);
    total = decoupled(rounds * tile, memory_cycles(cut) * (1 + 0.3 * lacking)) +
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
