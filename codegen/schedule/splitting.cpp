// When to split: a tile is larger than a block streams well or holds in registers, or the grid
// leaves the chip idle.
#include "analysis/positions.h"
#include "schedule/regroup.h"
#include "schedule/schedule.h"

namespace tilejit::codegen {
namespace {

constexpr int max_cluster = 8, most_walked = 64;
constexpr int64_t least_block_bytes = 2048;

/// Parts run in any order, so each element of written memory must stay with one part.
class Legality {
public:
  Legality(const Function& function, const MemoryAnalysis& memory) : positions_(*function.body) {
    const Uses uses(function);
    if (ir::contains_op(*function.body, Opcode::print)) obstacle_ = "it prints";
    DenseMap<int, const Op*> first_write;
    for (const Op* op : memory.accesses)
      if (MemoryOp(*op).writes()) first_write.try_emplace(MemoryOp(*op).view().argument(), op);
    for (const Op* op : memory.accesses) {
      if (op->opcode == Opcode::atomic) {
        if (op->get<ir::Atomic>().order != MemoryOrder::relaxed || !uses.of(op->result()).empty())
          refuse(*op, "the order or the result of the atomic matters");
      }
      for (const Op* write : llvm::make_second_range(first_write)) {
        if (!memory.conflicts(MemoryOp(*write), MemoryOp(*op)) ||
            (write == op && !op->enclosing_loop()))
          continue;
        if (memory.agree_on_places(MemoryOp(*write), MemoryOp(*op)))
          aligned.emplace_back(write, op);
        else if (op->opcode == Opcode::tile_load && op->parent == function.body)
          read_first_.emplace_back(op, write);
        else
          refuse(*op, overwritten);
      }
    }
  }

  /// Why the parts may not run apart, given that they all meet at these reductions.
  std::string obstacle(ArrayRef<const Op*> meetings = {}) const {
    for (const auto& [load, write] : read_first_) {
      const int after = positions_.of(*load).first, before = positions_.of(*write).first;
      if (llvm::none_of(meetings, [&, body = load->parent](const Op* reduce) {
            const int at = positions_.of(*reduce).first;
            return reduce->parent == body && after < at && at < before;
          }))
        return reason(*load, overwritten);
    }
    return obstacle_;
  }

  std::vector<std::pair<const Op*, const Op*>> aligned;

private:
  static constexpr const char* overwritten = "other parts may write to the elements accessed";
  static std::string reason(const Op& op, const char* why) {
    return fmt::format("{} at {}", why, location_text(op.at));
  }
  void refuse(const Op& op, const char* why) {
    if (obstacle_.empty()) obstacle_ = reason(op, why);
  }

  const Positions positions_;
  std::string obstacle_;
  /// Loads that are safe if every part has made them before any makes the write.
  std::vector<std::pair<const Op*, const Op*>> read_first_;
};

class SplitChooser {
public:
  SplitChooser(const Function& function, const Request& request, const GridPlan& grid,
               const MemoryAnalysis& memory, const Legality& legality)
      : classes(function, legality.aligned), request_(request), pack_(grid.pack),
        legality_(legality) {
    ir::walk(*function.body, [&](const Op& op) {
      ops_.push_back(&op);
      loops_ |= op.is_loop();
      multiplies_ |= op.opcode == Opcode::mma;
    });
    for (const Op* op : major_accesses(memory)) {
      const MemoryOp access(*op);
      if (!largest_access_) largest_access_ = op;
      int64_t bytes = size_of(access.tile().dtype);
      for (const uint32_t index_bit : memory.addressing(access).order) {
        int64_t& known =
            run_bytes_.try_emplace(classes.of(*op, log2_of(index_bit)), bytes).first->second;
        known = std::min(known, bytes);
        bytes *= 2;
      }
    }
  }

  void choose(bool walks) {
    if (multiplies_) {
      for (const Op* op : ops_)
        if (op->opcode == Opcode::mma && !fits_registers(op->result()->type, request_.target))
          while (elements(*op) > max_accumulator && take_free(*op, 0)) continue;
      return;
    }
    if (!largest_access_) return;
    while (access_bytes() > good_block_bytes && take_free(*largest_access_, 2 * line_bytes))
      continue;
    while (!fills_chip() && access_bytes() > least_block_bytes &&
           take_free(*largest_access_, line_bytes))
      continue;
    while (elements(largest()) > most_block_elements && take_free(largest(), 0)) continue;
    const bool too_large = elements(largest()) > most_block_elements;
    while (walks && too_large && elements(largest()) > most_block_elements / 4 &&
           take_reduced(largest(), most_walked))
      continue;
    if (!request_.target.has_clusters()) return;
    while ((too_large && elements(largest()) > most_block_elements / 2) ||
           (!fills_chip() && access_bytes() > (loops_ ? least_block_bytes : good_block_bytes)))
      if (!take_reduced(largest(), max_cluster, mostly_dead()) &&
          !take_reduced(largest(), max_cluster))
        return;
  }

  const Op& largest() const {
    return **std::max_element(ops_.begin(), ops_.end(), [&](const Op* a, const Op* b) {
      return elements(*a) < elements(*b);
    });
  }

  /// The reductions at which all parts of a tile wait for one another.
  ArrayRef<const Op*> meetings() const {
    return cluster == 1 << parts.size() ? classes.reductions(parts[0]) : ArrayRef<const Op*>();
  }

  const BitClasses classes;
  /// Nearest in memory first, which puts those that a cluster shares before the others.
  SmallVector<int> parts;
  int cluster = 1;

private:
  int64_t elements(const Op& op) const {
    int64_t count = 1;
    for (int i = 0, bits = working_bits(op); i < bits; ++i)
      if (!llvm::is_contained(parts, classes.of(op, i))) count *= 2;
    return count;
  }

  int64_t access_bytes() const {
    return elements(*largest_access_) * size_of(MemoryOp(*largest_access_).tile().dtype);
  }

  /// The highest classes that tell dead from live. Kept in registers, they spare every block the
  /// dead elements; taken as parts, they would leave some blocks nothing else.
  SmallVector<int, 4> mostly_dead() const {
    const Type tile = MemoryOp(*largest_access_).tile();
    SmallVector<int, 4> found;
    for (int i = tile.bits() - 1; i >= 0 && found.size() < 4; --i)
      if (!(tile.whole_bits() & bit(i))) found.push_back(classes.of(*largest_access_, i));
    return found;
  }

  bool fills_chip() const {
    return (int64_t{1} << (request_.facts.grid.total_bits + parts.size())) >=
           blocks_to_fill_chip * pack_[0] * pack_[1] * pack_[2];
  }

  bool has(const Op& op, int bit_class) const {
    return llvm::any_of(llvm::seq(0, working_bits(op)),
                        [&](int i) { return classes.of(op, i) == bit_class; });
  }

  /// Takes the class of `op` that is farthest apart in memory, among those that `accepts`.
  bool take(const Op& op, int64_t shortest_run, function_ref<bool(int)> accepts) {
    constexpr int most_part_bits = 11;
    std::optional<int> best;
    int64_t best_run = shortest_run;
    for (int i = 0; i < working_bits(op) && count_of(parts) < most_part_bits; ++i) {
      const int candidate = classes.of(op, i);
      const int64_t run = run_bytes_.count(candidate) ? run_bytes_.lookup(candidate) : INT64_MAX;
      if (run < best_run || llvm::is_contained(parts, candidate) || classes.is_pinned(candidate) ||
          !accepts(candidate) ||
          !llvm::all_of(legality_.aligned, [&](auto pair) { return has(*pair.first, candidate); }))
        continue;
      best = candidate;
      best_run = run;
    }
    if (best) parts.insert(parts.begin(), *best);
    return best.has_value();
  }

  bool take_free(const Op& op, int64_t shortest_run) {
    return take(op, shortest_run,
                [&](int candidate) { return classes.reductions(candidate).empty(); });
  }

  /// The classes of one cluster must all be folded by the same reductions, into small results.
  bool take_reduced(const Op& op, int most, ArrayRef<int> but = {}) {
    constexpr int64_t most_partials = 256;
    const bool taken = cluster < most && take(op, line_bytes, [&](int candidate) {
                         const ArrayRef<const Op*> reductions = classes.reductions(candidate);
                         return !reductions.empty() && !llvm::is_contained(but, candidate) &&
                                (cluster == 1 || reductions == classes.reductions(parts[0])) &&
                                llvm::all_of(reductions, [&](const Op* reduce) {
                                  int64_t partials = count_of(reduce->results);
                                  for (int i = 0; i < working_bits(*reduce); ++i)
                                    if (!(reduce->get<ir::IndexBits>().mask & bit(i)) &&
                                        !llvm::is_contained(parts, classes.of(*reduce, i)))
                                      partials *= 2;
                                  return partials <= most_partials;
                                });
                       });
    if (taken) cluster *= 2;
    return taken;
  }

  const Request& request_;
  std::array<int, 3> pack_;
  const Legality& legality_;
  std::vector<const Op*> ops_;
  const Op* largest_access_ = nullptr;
  /// For each class, the fewest bytes that lie nearer in some major access.
  DenseMap<int, int64_t> run_bytes_;
  bool loops_ = false, multiplies_ = false;
};

ir::Window::Move move_of(const MemoryOp& access, int bit_class, const BitClasses& classes) {
  for (int i = 0; i < access.tile().bits(); ++i)
    if (classes.of(access.op, i) == bit_class) return access.window().moves[i];
  return {};
}

Distance distance_of(int bit_class, const BitClasses& classes, const MemoryAnalysis& memory) {
  for (const Op* op : major_accesses(memory))
    if (const ir::Window::Move move = move_of(MemoryOp(*op), bit_class, classes); move.distance)
      return memory.distance(MemoryOp(*op), move.axis, move.distance);
  return {};
}

/// If the highest part bits count along one axis of the kernel's only effect, parts past the end of
/// that axis do nothing.
std::optional<GridPlan::Overhang>
find_overhang(const Function& function, const SplitChooser& chooser, const MemoryAnalysis& memory) {
  SmallVector<const Op*> effects;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.kind() == OpKind::effect) effects.push_back(&op);
  });
  if (chooser.cluster > 1 || effects.size() != 1 || !MemoryOp::matches(*effects[0]))
    return std::nullopt;
  const MemoryOp write(*effects[0]);
  ir::Window::Move lowest;
  int parts = 1 << chooser.parts.size();
  for (const int bit_class : llvm::reverse(chooser.parts)) {
    const ir::Window::Move move = move_of(write, bit_class, chooser.classes);
    if (!move.distance ||
        (lowest.distance && lowest != ir::Window::Move{move.axis, 2 * move.distance}))
      break;
    lowest = move;
    parts /= 2;
  }
  // It costs each block a division, which is not worth it for short tiles that may be whole.
  constexpr int64_t long_tile = 4096;
  const ir::Input* extent =
      lowest.distance ? write.view().extent_input(function, lowest.axis) : nullptr;
  if (!extent || (write.window().span(lowest.axis) < long_tile && !write.tile().has_dead()) ||
      memory.may_straddle_start(write, lowest.axis))
    return std::nullopt;
  return GridPlan::Overhang{*extent, lowest.distance, parts};
}

} // namespace

int64_t indivisible_elements(const Function& function, const Facts& facts) {
  const Legality legality(function, MemoryAnalysis(function, facts));
  if (!legality.obstacle().empty()) return largest_tile(*function.body);
  const BitClasses classes(function, legality.aligned);
  int bits = 0;
  ir::walk(*function.body,
           [&](const Op& op) { bits = std::max(bits, std::popcount(classes.crossed(op))); });
  return int64_t{1} << bits;
}

Split choose_split(const Function& function, const Request& request, GridPlan grid, bool walks) {
  const MemoryAnalysis memory(function, request.facts);
  const Legality legality(function, memory);
  SplitChooser chooser(function, request, grid, memory, legality);
  chooser.choose(walks);
  Split split{chooser.classes, {}, {}, ""};
  Distance between_parts;
  if (chooser.parts.empty()) {
    if (largest_tile(*function.body) > most_block_elements &&
        !ir::contains_op(*function.body, Opcode::mma))
      split.remark = fmt::format("not split: the tile at {} is combined along its length",
                                 location_text(chooser.largest().at));
  } else if (const std::string obstacle = legality.obstacle(chooser.meetings());
             !obstacle.empty()) {
    split.remark = "not split: " + obstacle;
  } else {
    split.parts = chooser.parts;
    grid.parts = 1 << chooser.parts.size();
    grid.cluster = chooser.cluster;
    grid.overhang = find_overhang(function, chooser, memory);
    between_parts = distance_of(chooser.parts[0], chooser.classes, memory);
    split.remark =
        fmt::format("split each tile over {} blocks{}", grid.parts,
                    grid.cluster > 1 ? fmt::format(", in clusters of {}", grid.cluster) : "");
  }
  grid.order = block_order(function, memory, grid, between_parts);
  split.grid = grid;
  return split;
}

} // namespace tilejit::codegen
