// Loads, stores and sums by TMA, a box at a time.
#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {
namespace {

void declare_starts(Emitter& out, const MemoryOp& access) {
  for (int axis = 0; axis < access.view().rank(); ++axis) {
    const std::string origin = fmt::format("origin({}, {})", out.scalar(access.indices()[axis]),
                                           access.window().steps[axis]);
    // A store faults on a negative coordinate, so a tile before the tensor is moved behind it.
    if (access.writes())
      out.line("const int start{0} = {1} < 0 ? 1 << 30 : local({1});", axis, origin);
    else
      out.line("const int start{} = local({});", axis, origin);
  }
}

using BoxStart = SmallVector<std::string>;

/// The coordinates in the view of the box that each (map, variable) puts in the tile.
BoxStart box_start(const MemoryOp& access, ArrayRef<std::pair<LinearMap, StringRef>> places) {
  const Boxes& boxes = access.op.annotations.get<Boxes>();
  BoxStart coordinates;
  for (const int axis : boxes.map.axes) {
    SmallVector<std::string> terms = {fmt::format("start{}", axis),
                                      std::to_string(access.window().offset(axis, boxes.first))};
    for (const auto& [map, variable] : places) {
      Dims weights;
      for (const uint32_t image : map.images)
        weights.push_back(access.window().offset(axis, image & boxes.between));
      terms.push_back(weighted_text(weights, variable));
    }
    coordinates.push_back(joined(terms));
  }
  return coordinates;
}

/// The same box, as the tensor map wants it.
std::string in_map(Emitter& out, const MemoryOp& access, BoxStart coordinates) {
  const Boxes& boxes = access.op.annotations.get<Boxes>();
  BoxStart of_slices;
  for (int i = 0; i < count_of(boxes.map.axes); ++i) {
    const int axis = boxes.map.axes[i];
    if (!(boxes.map.sliced >> i & 1)) continue;
    out.line("const int rows{} = min(remaining({}, {}), {});", axis, coordinates[i],
             out.scalar(access.view().extent(axis)), boxes.map.box[i]);
    of_slices.push_back(fmt::format(
        "rows{0} ? int({1}) + {2} + rows{0} : 0", axis,
        out.scalar(access.partition()->def->operands[1 + of_slices.size()]), coordinates[i]));
    coordinates[i] = fmt::format("{} - rows{}", boxes.map.box[i], axis);
  }
  coordinates.append(of_slices);
  return fmt::format("{{{}}}", fmt::join(coordinates, ", "));
}

std::string reaches_view(Emitter& out, const MemoryOp& access, const BoxStart& start) {
  const TensorMapPlan& map = access.op.annotations.get<Boxes>().map;
  SmallVector<std::string> tests;
  for (auto [axis, side, coordinate] : llvm::zip(map.axes, map.box, start))
    tests.push_back(fmt::format("max({0}, 0) < {1} && {0} > -{2}", coordinate,
                                out.scalar(access.view().extent(axis)), side));
  return joined(tests, " && ");
}

/// How much of the trimmed axis is left, from `offset` into the tile.
std::string left_from(Emitter& out, const MemoryOp& access, const std::string& offset) {
  const Boxes& boxes = access.op.annotations.get<Boxes>();
  const int axis = boxes.map.axes[boxes.trimmed];
  return fmt::format("remaining({}, {})",
                     joined({fmt::format("origin({}, {})", out.scalar(access.indices()[axis]),
                                         access.window().steps[axis]),
                             offset}),
                     out.scalar(access.view().extent(axis)));
}

} // namespace

std::string bytes_loaded(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Boxes& boxes = op.annotations.get<Boxes>();
  const int each = boxes.bytes_each(access.tile().dtype);
  const SmallVector<uint32_t> corners = boxes.live_corners(access.tile());
  if (boxes.trimmed < 0) return std::to_string(each * count_of(corners));
  const int side = boxes.shrinks ? boxes.map.box[boxes.trimmed] : 1;
  SmallVector<std::string> terms;
  for (const uint32_t corner : corners) {
    const int64_t offset = access.window().offset(boxes.map.axes[boxes.trimmed], corner);
    terms.push_back(fmt::format("min({}, {}) * {}", left_from(out, access, std::to_string(offset)),
                                side, each / side));
  }
  return joined(terms);
}

void emit_tma_load(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Boxes& boxes = op.annotations.get<Boxes>();
  const SharedLayout& layout = op.annotations.get<SharedLayout>();
  const LinearMap corners = boxes.corners();
  const std::string test = joined({out.team->is_one_lane ? "true" : "tid == 0",
                                   boxes.multicasts ? "(stage ^ blockIdx.x) % 2 == 0" : "true"},
                                  " && ", "true");
  out.block(test == "true" ? "" : fmt::format("if ({})", test), [&] {
    declare_starts(out, access);
    out.block(out.loop(1 << corners.bits(), 1, "box"), [&] {
      if (access.tile().has_dead())
        out.line("if (!({})) continue;", live_text(access.tile(), {{corners, "box"}}));
      const BoxStart start = box_start(access, {{corners, "box"}});
      const std::string coordinates = in_map(out, access, start);
      std::string map = "&" + out.tensor_map(boxes.map);
      if (boxes.trimmed >= 0) {
        Dims weights;
        for (const uint32_t image : corners.images)
          weights.push_back(access.window().offset(boxes.map.axes[boxes.trimmed], image));
        out.line("const int left = {};", left_from(out, access, weighted_text(weights, "box")));
        out.line("if (!left) continue;");
      }
      if (boxes.shrinks)
        map = fmt::format("left < {} ? &{} : {}", boxes.map.box[boxes.trimmed],
                          out.tensor_map(boxes.last_map()), map);
      const auto fetch = [&](const std::string& from, const std::string& where) {
        return fmt::format("tma_{}({}, {}, full, {});", boxes.multicasts ? "multicast" : "load",
                           joined({"buffer", std::to_string(layout.start),
                                   index_text(corners.then(layout.plain), "box")}),
                           from, where);
      };
      if (!boxes.map.sliced) return out.line("{}", fetch(map, coordinates));
      // A box that is all padding still reads at the map's base, and a sliced map's lies before the
      // tensor. So such a box comes from beyond the whole tensor.
      TensorMapPlan whole = boxes.map;
      whole.sliced = 0;
      const BoxStart beyond(start.size(), "1 << 30");
      out.line("if ({}) {}", reaches_view(out, access, start), fetch(map, coordinates));
      out.line("else {}",
               fetch("&" + out.tensor_map(whole), fmt::format("{{{}}}", fmt::join(beyond, ", "))));
    });
  });
}

void emit_tma_store(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Boxes& boxes = op.annotations.get<Boxes>();
  const LinearMap offsets = op.annotations.get<SharedLayout>().offsets();
  const DType dtype = access.tile().dtype;
  // Each warp drains its own rows a box at a time, and so never waits for another.
  const Layout whole = ordered_for(op.annotations.get<Access>().layout, offsets, size_of(dtype));
  SmallVector<uint32_t> in_box(whole.registers.images);
  llvm::erase_if(in_box, [&](uint32_t image) { return !(image & boxes.inside); });
  const Layout layout = whole.with_first(in_box);
  const int box_bits = layout.registers.bits() - count_of(in_box), slots = boxes.slots;
  const std::pair<LinearMap, StringRef> places[] = {
      {layout.registers.slice(count_of(in_box), box_bits), "box"}, {layout.threads, "warp_start"}};
  const bool has_dead = access.tile().has_dead();
  out.block("", [&] {
    const std::string values = out.array_of(access.value(), layout);
    declare_starts(out, access);
    // With boxes left out, the last tile's may have ended in either slot.
    if (has_dead) out.line("int turn = 0; tma_store_wait<0>();");
    out.block(out.loop(1 << box_bits, 1, "box"), [&] {
      if (has_dead) out.line("if (!({})) continue;", live_text(access.tile(), places));
      out.line("const u32 slot = {} + (warp_start / 32 * {} + {} % {}) * {};", Emitter::scratch(op),
               slots, has_dead ? "turn++" : "box", slots, boxes.bytes_each(dtype));
      out.line("tma_store_wait<{}>();", slots - 1);
      out.line("__syncwarp();");
      emit_transfer(out, {SharedTransfer::store, access.tile(), values, layout, offsets, "slot",
                          count_of(in_box), "box"});
      out.line("fence_async();");
      out.line("__syncwarp();");
      const std::string coordinates = in_map(out, access, box_start(access, places));
      out.line("if (tid % 32 == 0) tma_{}(&{}, slot, {});", boxes.map.adds ? "add" : "store",
               out.tensor_map(boxes.map), coordinates);
    });
  });
}

} // namespace tilejit::codegen
