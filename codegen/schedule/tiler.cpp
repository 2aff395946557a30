#include "schedule/tiler.h"

#include "ir/evaluate.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

constexpr int assumed_trips = 32;

/// A scalar that follows from the inputs, as one block has it.
std::optional<ir::Bits> evaluated(const Function& function, const Value* value,
                                  function_ref<ir::Bits(const ir::Input&)> input,
                                  const std::array<int64_t, 3>& block, int depth = 10) {
  if (!value->def) return input(*function.input_of(value));
  const Op& op = *value->def;
  if (op.opcode == Opcode::block_id) return block[op.get<ir::GridAxis>().axis];
  if (op.opcode == Opcode::constant) return value->constant();
  if (!ir::is_primitive(op.opcode) || depth == 0) return std::nullopt;
  SmallVector<ir::Bits, 3> operands;
  for (const Value* operand : op.operands) {
    const std::optional<ir::Bits> known = evaluated(function, operand, input, block, depth - 1);
    if (!known) return std::nullopt;
    operands.push_back(*known);
  }
  try {
    return ir::evaluate(op, operands);
  } catch (const Error&) {
    return std::nullopt;
  }
}

SmallVector<Partial> shareable(const FreeAxes& free, const Uses& uses, const Request& request) {
  if (!free.loop || request.options.batch_invariant ||
      count_of(request.facts.arguments) + count_of(free.loop->results) > limits::parameters)
    return {};
  return partials_of(*free.loop, uses);
}

} // namespace

Tiler::Tiler(std::unique_ptr<Function> function, const Request& request)
    : function_(std::move(function)), target_(request.target), options_(request.options),
      uses_(*function_), free_(*function_, uses_), partials_(shareable(free_, uses_, request)),
      model_(*function_, request, free_, partials_), facts_(request.facts) {
  if (model_.multiplies() && options_.hints && !options_.batch_invariant)
    misaligned_ = misaligned_operands(*function_, facts_, free_, uses_);
  const bool may_scan = !request.scan.arguments && !options_.batch_invariant &&
                        count_of(facts_.arguments) < limits::parameters;
  for (HiddenTrips& hidden : hidden_trips(*function_, facts_, options_.fast_math)) {
    if (!hidden.premises) continue;
    if (!(hidden.small_arguments() & ~request.scan.arguments))
      model_.forbid_pairs(hidden.axes);
    else if (may_scan && hidden.loop == free_.loop)
      awaiting_scan_.push_back(std::move(hidden));
  }
  for (int axis = 0; axis < stepped_axes; ++axis)
    written_[axis] = static_cast<int>(free_.axes[axis].extent);
  // Warps and stages that were asked for were meant for the tile in the source.
  for (int axis = 0; axis < loop_axis && !options_.warps && !options_.stages; ++axis)
    if (written_[axis] && model_.spans_product(axis) && sides_.size() < 2) sides_.push_back(axis);
  for (const int axis : sides_)
    if (free_.axes[axis].is_ragged) ragged_side_ = axis, partials_.clear();
}

std::unique_ptr<Tiler> Tiler::of(std::unique_ptr<Function> function, const Request& request) {
  std::unique_ptr<Tiler> tiler(new Tiler(std::move(function), request));
  return tiler->sides_.empty() && tiler->partials_.empty() ? nullptr : std::move(tiler);
}

Tiler::Sizes Tiler::measure(function_ref<ir::Bits(const ir::Input&)> input) const {
  const auto number = [&](const ir::Input& which) { return static_cast<int64_t>(input(which)); };
  Sizes sizes;
  for (int axis = 0; axis < loop_axis; ++axis)
    sizes.tiles[axis] = number({ir::Input::Kind::num_blocks, 0, axis});
  const auto trips_of = [&](const std::array<int64_t, 3>& block) -> int64_t {
    const std::optional<ir::Bits> trips =
        free_.loop ? evaluated(*function_, free_.loop->control(), input, block) : 0;
    return trips ? std::clamp<int64_t>(static_cast<int64_t>(*trips), 0, int64_t{1} << 61) : -1;
  };
  int64_t& trips = sizes.tiles[loop_axis] = trips_of({});
  if (ragged_side_ >= 0 && trips >= 0) {
    std::array<int64_t, 3> last = {};
    last[ragged_side_] = sizes.tiles[ragged_side_] - 1;
    const int64_t other = trips_of(last);
    sizes.raggedness = std::abs(other - trips);
    trips = cdiv(trips + other, 2);
  }
  // What the first block does says nothing of where another's loop ends.
  const bool is_uniform = free_.loop && llvm::none_of(llvm::seq(0, loop_axis), [&](int axis) {
                            return free_.axes[axis].dependents.contains(free_.loop->control());
                          });
  if (!is_uniform && free_.loop) sizes.ends[loop_axis] = -1;
  for (int axis = 0; axis < stepped_axes; ++axis) {
    const ArrayRef<ir::Input> limits = free_.axes[axis].limits;
    if (!written_[axis] || limits.empty() || sizes.ends[axis]) continue;
    const int64_t end = number(limits[0]),
                  reach = std::min<int64_t>(sizes.tiles[axis], INT32_MAX) * written_[axis];
    if (end <= reach && llvm::all_of(limits, [&](const ir::Input& other) {
          return number(other) <= (axis == loop_axis ? reach : end);
        }))
      sizes.ends[axis] = end;
  }
  sizes.has_whole_sources =
      target_.has_tma() && llvm::all_of(sides_, [&](int axis) {
        return llvm::all_of(free_.axes[axis].sources, [&](const auto& source) {
          return number(source.second) >= sizes.ends[axis];
        });
      });
  if (!options_.batch_invariant) sizes.straddling = model_.straddling(input);
  return sizes;
}

SmallVector<int> Tiler::extents_to_try(const Sizes& sizes, int axis) const {
  if (!llvm::is_contained(sides_, axis)) return {written_[axis]};
  SmallVector<int> extents = {8, 16, 32, 64, 128, 256};
  // wgmma takes any multiple of 8 on one side, and the product can be turned to put either there.
  if (model_.uses_wgmma() && sides_.size() == 2)
    extents.append({48, 80, 96, 112, 144, 160, 176, 192, 208, 224});
  // Those between are worth trying only where they need no more tiles.
  for (const int extent : SmallVector<int>(extents))
    if (const int64_t length = length_of(sizes, axis);
        extents.size() > 6 && extent > 64 && extent < 256 &&
        cdiv(length, extent - 8) == cdiv(length, extent))
      extents.push_back(extent - 8);
  // wgmma's 64 rows may pay even where most are dead.
  const int64_t longest = std::max<int64_t>(2 * sizes.tiles[axis] * written_[axis], 64);
  llvm::erase_if(extents, [&](int extent) { return extent > longest; });
  // But not in a great batch, whose small products are packed.
  if (const int64_t end = sizes.ends[axis];
      end > 0 && end <= 32 && !llvm::is_contained(sides_, 2) && sizes.tiles[2] >= 1 << 13)
    return {static_cast<int>(std::max<int64_t>(padded(end), 8))};
  return extents;
}

int64_t Tiler::length_of(const Sizes& sizes, int axis) const {
  if (sizes.ends[axis] > 0) return sizes.ends[axis];
  return (sizes.tiles[axis] < 0 ? assumed_trips : sizes.tiles[axis]) * written_[axis];
}

Cut Tiler::cut_with(const Sizes& sizes, ForAxes<int> extents) const {
  Cut cut{.extents = extents, .tiles = sizes.tiles, .straddling = sizes.straddling};
  if (cut.tiles[loop_axis] < 0) cut.tiles[loop_axis] = assumed_trips;
  for (int axis = 0; axis < stepped_axes; ++axis) {
    if (!extents[axis]) continue;
    const int64_t length = length_of(sizes, axis);
    if (axis == loop_axis || llvm::is_contained(sides_, axis))
      cut.tiles[axis] = cdiv(length, extents[axis]);
    cut.filled[axis] = static_cast<double>(length) /
                       static_cast<double>(std::max<int64_t>(cut.tiles[axis], 1) * extents[axis]);
  }
  cut.is_ragged = ragged_side_ >= 0 && written_[ragged_side_] % extents[ragged_side_];
  if (cut.is_ragged) {
    // A tile waits for its longest rows, and its last trips overlap nothing.
    const double spread = static_cast<double>(sizes.raggedness) * extents[ragged_side_] /
                          static_cast<double>(length_of(sizes, ragged_side_));
    const double deeper = extents[loop_axis] ? 1.0 * written_[loop_axis] / extents[loop_axis] : 1;
    cut.tiles[loop_axis] += 1 + static_cast<int64_t>(spread * deeper);
  }
  return cut;
}

/// A trip takes a line of each row, but several steps of f64 too; and more where stages stay small.
Cut Tiler::deepened(const Sizes& sizes, ForAxes<int> extents) const {
  const int written = written_[loop_axis], line = line_bytes / std::min(model_.element_bytes(), 4);
  const int64_t length = sizes.tiles[loop_axis] * written;
  const double small_stage = model_.widens() ? 0 : target_.shared_per_block / 7.0;
  for (int depth = 4 * line; written && length > 0 && 4 * depth >= line; depth /= 2) {
    extents[loop_axis] = depth;
    const Cut cut = cut_with(sizes, extents);
    const bool is_right = written % depth == 0 || sizes.ends[loop_axis] > 0 ||
                          (sizes.ends[loop_axis] == 0 && length % depth == 0);
    if (is_right &&
        depth < 2 * std::max<int64_t>(sizes.ends[loop_axis] > 0 ? sizes.ends[loop_axis] : length,
                                      line / 4) &&
        model_.fits(cut) && (depth <= line || model_.stage_bytes(cut) <= small_stage))
      return cut;
  }
  extents[loop_axis] = written;
  return cut_with(sizes, extents);
}

/// With and without pairs, shares and alternating warpgroups.
void Tiler::add_ways(Cut cut, bool may_share, std::vector<Scored>& found) const {
  const auto add_best = [&](ArrayRef<int64_t> shares) {
    for (const bool alternates : {false, true}) {
      Scored best{cut, INFINITY};
      for (const int64_t count : shares) {
        cut.shares = static_cast<int>(count), cut.alternates = alternates;
        if (alternates && (options_.warps || !model_.may_alternate(cut))) continue;
        if (const double cycles = model_.cycles(cut); cycles < best.cycles) best = {cut, cycles};
      }
      if (!std::isinf(best.cycles)) found.push_back(best);
    }
  };
  for (const int axis : {-1, 0, 1}) {
    if (axis >= 0 && (!model_.may_pair(axis) || cut.tiles[axis] < 2 || !model_.fits(cut))) continue;
    cut.paired_axis = axis;
    add_best(1);
    if (may_share) add_best(shares_to_try(cut));
  }
}

/// As many as fill whole waves. A product's block takes an SM, and one that streams does best with
/// several beside it.
SmallVector<int64_t> Tiler::shares_to_try(const Cut& cut) const {
  constexpr int most_waves = 6;
  SmallVector<int64_t> found;
  const auto add = [&](int64_t shares) {
    shares = std::min(shares, cut.tiles[loop_axis] / 2);
    if (shares > 1 && !llvm::is_contained(found, shares)) found.push_back(shares);
  };
  if (!model_.multiplies()) {
    add(8 * int64_t{target_.sms} / cut.blocks());
    return found;
  }
  for (int64_t shares = target_.sms / cut.blocks(); shares > 1; shares = shares * 2 / 3)
    add(shares);
  for (int64_t waves = 2; waves <= most_waves; ++waves) add(waves * target_.sms / cut.blocks());
  return found;
}

/// The best first.
std::vector<Tiler::Scored> Tiler::candidates(const Sizes& sizes, bool may_share) const {
  std::vector<Scored> found;
  for (const int x : sides_.empty() ? SmallVector<int>() : extents_to_try(sizes, 0))
    for (const int y : extents_to_try(sizes, 1))
      for (const int z : extents_to_try(sizes, 2))
        if (const Cut cut = deepened(sizes, {x, y, z, 0}); model_.fits(cut))
          add_ways(cut, may_share, found);
  if (found.empty() || favours_source()) {
    for (Scored& other : found) other.cycles /= 0.85;
    add_ways(cut_with(sizes, written_), may_share, found);
  }
  llvm::stable_sort(found, [](const Scored& a, const Scored& b) { return a.cycles < b.cycles; });
  return found;
}

/// Only small stages leave room for another block beside this one.
Shade Tiler::shade_of(const Cut& cut) const {
  const bool has_many_rounds = cut.blocks() * cut.shares > 2 * int64_t{target_.sms} ||
                               6 * model_.stage_bytes(cut) > target_.shared_per_block;
  return {cut.extents, cut.paired_axis, cut.alternates, cut.shares > 1, has_many_rounds};
}

std::vector<Palette::Times> Tiler::sample_rows(Sizes sizes, bool may_share) const {
  std::vector<Palette::Times> samples;
  sizes.straddling = model_.whatever_the_rows(sizes.straddling);
  const int axis = model_.row_axis();
  for (const int rows : {8, 16, 32, 64, 128, 256, 328, 520, 840, 1360, 2200, 8192}) {
    sizes.tiles[axis] = cdiv(rows, written_[axis]);
    sizes.ends[axis] = rows;
    const std::vector<Scored> ranked = candidates(sizes, may_share);
    Palette::Times& times = samples.emplace_back();
    // Shares fill the waves for any tile, so one that suits only some row counts gains nothing.
    for (const Scored& way : ranked)
      if (const int extent = way.cut.extents[axis];
          way.cut.shares == 1 || (ranked[0].cut.shares > 1 && (extent < 64 || extent % 64 == 0)))
        times.emplace_back(shade_of(way.cut), way.cycles);
  }
  return samples;
}

/// Earlier launches may change the tile, but never the order of a sum: whether blocks share the
/// loop, and how, follows from the sizes alone.
Cut Tiler::from_palette(const Sizes& sizes, bool may_share, Palettes& palettes) const {
  const std::vector<Scored> ranked = candidates(sizes, may_share);
  const Cut& best = ranked[0].cut;
  std::vector<int64_t> key = {target_.newest(), target_.sms, may_share,
                              static_cast<int64_t>(model_.whatever_the_rows(sizes.straddling))};
  for (int axis = 0; axis < stepped_axes; ++axis)
    if (axis != model_.row_axis()) key.insert(key.end(), {sizes.tiles[axis], sizes.ends[axis]});
  for (const ArgumentFacts& argument : facts_.arguments) {
    const auto* unit = llvm::find(argument.stride_divisor, ArgumentFacts::unit_stride);
    key.insert(key.end(),
               {static_cast<int64_t>(argument.dtype), unit - argument.stride_divisor.begin(),
                static_cast<int64_t>(argument.bits)});
  }

  const std::lock_guard lock(palettes.mutex);
  constexpr size_t most_kept = 1 << 12;
  if (palettes.by_other_sizes.size() == most_kept) palettes.by_other_sizes.clear();
  Palette& palette = palettes.by_other_sizes[key];
  if (best.shares == 1 && palette.admits(shade_of(best))) return best;
  const ArrayRef<Shade> fixed = palette.fixed([&] { return sample_rows(sizes, may_share); });
  for (const Scored& way : ranked)
    if ((way.cut.shares == 1 || best.shares > 1) && llvm::is_contained(fixed, shade_of(way.cut)))
      return way.cut;
  return best;
}

Tiler::Choice Tiler::choose(const Sizes& given, bool portable, Palettes& palettes) const {
  const GridFacts written_grid = GridFacts::of({given.tiles[0], given.tiles[1], given.tiles[2]});
  // Coordinates along a new tile have 32 bits.
  for (int axis = 0; axis < stepped_axes; ++axis)
    if (given.tiles[axis] > (1 << 30) / std::max(written_[axis], 1) ||
        written_grid.total_bits > 30 || (axis < loop_axis && given.tiles[axis] == 0))
      return {.grids = {written_grid}};

  Sizes sizes = given;
  if (portable) sizes.ends = {0, 0, 0, -1};
  Sizes judged = sizes;
  for (int axis = 0; axis < loop_axis && options_.batch_invariant; ++axis) {
    judged.tiles[axis] = written_[axis] ? 4096 / written_[axis] + 1 : 128;
    judged.ends[axis] = 4096;
  }
  const bool may_share = !portable && !partials_.empty() && sizes.tiles[loop_axis] > 0;
  const auto pick = [&] {
    if (!sides_.empty() && !favours_source() && llvm::is_contained(sides_, model_.row_axis()) &&
        !portable && !options_.runner_up && !options_.batch_invariant)
      return from_palette(sizes, may_share, palettes);
    const std::vector<Scored> ranked = candidates(judged, may_share);
    return ranked[std::min(options_.runner_up, count_of(ranked) - 1)].cut;
  };
  const Cut best = pick(), cut = cut_with(sizes, best.extents);

  Choice choice{.shares = best.shares};
  Tiling& tiling = choice.tilings[0] = {.paired_axis = best.paired_axis,
                                        .alternates = best.alternates,
                                        .has_whole_sources = !portable && sizes.has_whole_sources};
  std::array<int64_t, 3> grid = {given.tiles[0], given.tiles[1], given.tiles[2]};
  for (const int axis : sides_) {
    if (favours_source() && cut.extents[axis] == written_[axis]) continue;
    tiling.extents[axis] = cut.extents[axis];
    tiling.masked |= !sizes.ends[axis] << axis;
    grid[axis] = cut.tiles[axis];
  }
  if (cut.extents[loop_axis] != written_[loop_axis])
    tiling.extents[loop_axis] = cut.extents[loop_axis];
  // Only shallower trips can lie wholly past the end.
  if (sizes.ends[loop_axis] <= 0 || cut.extents[loop_axis] >= written_[loop_axis])
    tiling.masked |= 1 << loop_axis;

  choice.grids = {GridFacts::of({grid[0], grid[1], grid[2] * best.shares}), GridFacts::of(grid)};
  for (GridFacts& facts : choice.grids) {
    facts.type = written_grid.type;
    // The tile has been fitted to the grid, so one variant of it will do for all sizes.
    for (const int axis : sides_) facts.axis_bits[axis] = GridFacts::max_axis_bits;
    if (best.paired_axis >= 0) facts.axis_bits[best.paired_axis] = GridFacts::max_axis_bits;
    // Only a batch of tiny products cares how many more than that there are.
    const bool is_batch = GridFacts::of(grid).axis_bits[2] == GridFacts::max_axis_bits;
    if (sides_.size() == 2 && !is_batch && facts.total_bits < GridFacts::max_total_bits - 1)
      facts.total_bits = shade_of(best).has_many_rounds ? 9 : 5;
  }
  if (best.shares > 1) add_combine(sizes, best, choice);
  return choice;
}

/// The workspace runs along the whole of each axis that has a new tile, so the second kernel need
/// not have the first one's. Two tiles of its own serve all sizes.
void Tiler::add_combine(const Sizes& sizes, const Cut& cut, Choice& choice) const {
  Tiling &partial = choice.tilings[0], &combine = choice.tilings[1];
  partial.phase = Tiling::Phase::partial;
  combine = {.extents = partial.extents, .masked = partial.masked, .phase = Tiling::Phase::combine};
  if (sides_.size() == 2) {
    const int scale = model_.combines_in_large_tiles(cut) ? 2 : 1;
    for (const int axis : sides_)
      combine.extents[axis] = scale * (axis == model_.row_axis() ? 8 : 64);
    if (llvm::all_of(free_.loop->results,
                     [&](const Value* x) { return free_.axes[loop_axis].place_in(x) < 0; }))
      combine.extents[loop_axis] = 0, combine.masked |= 1 << loop_axis;
    choice.grids[0].axis_bits[2] = GridFacts::max_axis_bits;
    choice.grids[1].total_bits = 6 + scale;
  }

  int64_t copies = choice.shares;
  ForAxes<int64_t> lengths;
  for (int axis = 0; axis < stepped_axes; ++axis) {
    const bool is_whole = axis != loop_axis && partial.extents[axis];
    lengths[axis] = is_whole ? round_up(length_of(sizes, axis), Tiling::workspace_run)
                             : padded(std::max(cut.extents[axis], 1));
    if (axis != loop_axis && !is_whole) copies *= sizes.tiles[axis];
  }
  for (int i = 0; i < count_of(partials_); ++i)
    choice.partial_bytes.push_back(copies * model_.partial_size(i, lengths) *
                                   size_of(partials_[i].value->type.dtype));
}

SmallVector<ArgumentFacts, 2> Tiler::workspace_facts() const {
  SmallVector<ArgumentFacts, 2> all;
  for (const Partial& partial : partials_) {
    ArgumentFacts& facts = all.emplace_back();
    facts.kind = detail::Parameter::Kind::view;
    facts.dtype = partial.value->type.dtype;
    facts.rank = static_cast<std::uint8_t>(2 + partial.value->type.rank());
    for (int axis = 0; axis < facts.rank; ++axis) facts.stride_order[axis] = facts.rank - 1 - axis;
  }
  return all;
}

} // namespace tilejit::codegen
