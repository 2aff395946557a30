#include "schedule/cost.h"

#include "analysis/integers.h"
#include "schedule/code_size.h"

#include <cmath>
#include <deque>

namespace tilejit::codegen {
namespace {

constexpr double typical_trips = 64;
// Latencies, in cycles.
constexpr double from_memory = 700, from_shared = 30, of_shuffle = 25, of_barrier = 50,
                 of_wgmma = 80;

double norm(double power, std::initializer_list<double> terms) {
  double sum = 0;
  for (const double term : terms) sum += std::pow(term, power);
  return std::pow(sum, 1 / power);
}

double bytes_of(const Layout& layout, DType dtype) {
  return static_cast<double>(layout.size()) * size_of(dtype);
}

/// A branch in a loop that only does arithmetic, as a mask does, is taken to be rare.
bool is_for_edges(const Op& branch) {
  return branch.enclosing_loop() && !ir::contains_op(branch.body(), [](const Op& op) {
           return !op.is_pure() || op.annotations.has<Product>() || op.has_combiner();
         });
}

class Walk {
public:
  Walk(const Function& function, const Target& target)
      : target_(target), integers_(function),
        warps_(team_of(*function.body).threads / double{warp_size}) {
    run(consumers_of(function));
    if (const Block* producer = producer_of(function)) count_fills(*producer, 1);
  }

  /// Cycles: that one warp takes, that it issues for, and that the block keeps each unit busy.
  double elapsed = 0, issue = 0, tensor_cores = 0, shared_memory = 0, loads = 0;
  DenseMap<const Op*, double> fills_in_loops; ///< for each ring
  Estimate findings;

private:
  struct Running {
    const Op* product;
    double duration, done;
  };

  void wait(double cycles) {
    now_ += cycles;
    elapsed += weight_ * cycles;
  }
  void wait_until(double time) { wait(std::max(time - now_, 0.0)); }
  void execute(double instructions) {
    issue += weight_ * instructions;
    wait(instructions);
  }
  /// Each thread moves these bytes to or from shared memory, `width` at a time.
  void transfer(double bytes, double width) {
    shared_memory += weight_ * warps_ * std::max(bytes * warp_size / shared_rate, bytes / width);
    execute(bytes / width);
  }
  void transfer(const Layout& layout, const Value* shared) {
    const LinearMap offsets = shared->annotations.get<SharedLayout>().offsets();
    const int size = size_of(shared->type.dtype);
    const Layout ordered = ordered_for(layout, offsets, size);
    // Lanes that read the same bytes get them at once.
    const int copies = 1 << std::popcount(layout.copies() & low_bits(lane_bits));
    const double width =
        size * SharedCopy::choose(ordered, offsets, size, true, layout.registers.bits()).elements;
    transfer(bytes_of(layout, shared->type.dtype) / copies, width / copies);
  }

  /// The elements of a thread that differ.
  double elements(const Value* value) const {
    if (!value->type.is_distributed()) return 1;
    const Layout layout = layout_of(value);
    return live_registers(layout, value->type) >>
           std::popcount(~integers_.varying(value) & layout.registers.reach());
  }

  static double trips_of(const Op& loop) {
    const Pipelined* pipelined = loop.annotations.find<Pipelined>();
    if (loop.annotations.has<OverTiles>()) return 1;
    if (loop.annotations.has<FewTrips>()) return 3;
    // Half the time an unrolled loop leaves a trip over, which the branch after it counts.
    return pipelined ? (typical_trips - pipelined->peeled - (pipelined->unrolled - 1)) /
                           pipelined->unrolled
                     : typical_trips;
  }

  void run_loop(const Op& loop) {
    const double outer = weight_;
    const Block& body = loop.body();
    // A trip starts with what the one before left running.
    if (!ir::contains_op(body, [](const Op& op) { return op.is_loop(); })) {
      weight_ = 0;
      run(body);
      for (auto [argument, yield] : llvm::zip(body.arguments, body.yields))
        arrivals_[argument] = arrivals_.lookup(yield);
    }
    weight_ = outer * trips_of(loop);
    run(body);
    weight_ = outer;
  }

  void run_wgmma(const Op& op) {
    const Product& product = op.annotations.get<Product>();
    const ProductShape shape(op, product.exchanged);
    const bool reads_left = op.operands[product.exchanged]->type.kind == Type::Kind::shared;
    const auto depth_bytes = static_cast<double>(shape.live_k * shape.element_bytes);
    double arithmetic = 0, reading = 0;
    for (const WgmmaPiece& piece : wgmma_pieces(shape, product.layouts)) {
      arithmetic += 64 * piece.n * depth_bytes / 2 / wgmma_rate;
      reading += (piece.n + (reads_left ? 64 : 0)) * depth_bytes / shared_rate;
    }
    const double duration = std::max(arithmetic, reading), warpgroups = warps_ / 4;
    tensor_cores += weight_ * duration * warpgroups;
    shared_memory += weight_ * reading * warpgroups;
    execute(16);
    tensor_cores_free_ = std::max(tensor_cores_free_, now_) + duration;
    running_.push_back({&op, duration + of_wgmma, tensor_cores_free_ + of_wgmma});
  }

  void run_wait(const Op& op) {
    const int pending = op.get<ir::Pending>().count;
    for (; count_of(running_) > pending; running_.pop_front()) {
      const Running& oldest = running_.front();
      if (weight_ > 1 && running_.size() == 1 && 2 * (oldest.done - now_) > oldest.duration)
        findings.stalled_products.push_back(oldest.product);
      wait_until(oldest.done);
    }
  }

  void run_mma(const Op& op) {
    const Product& product = op.annotations.get<Product>();
    const ProductShape shape(op, product.exchanged);
    for (const bool is_right : {false, true})
      if (const Value* operand = op.operands[is_right != product.exchanged];
          operand->type.kind == Type::Kind::shared)
        transfer(is_right ? product.layouts.right : product.layouts.left, operand);
    const double multiply_adds =
        static_cast<double>(shape.live_k) * live_registers(product.layouts.accumulator, shape.type);
    if (product.engine == Engine::fma) return execute(multiply_adds);
    const double cycles = multiply_adds * warp_size / target_.mma_rate_of(shape.dtype);
    tensor_cores += weight_ * cycles * std::max(warps_, 4.0);
    // A warp has a quarter of the SM's tensor cores, and each step waits for the one before.
    wait(from_shared + std::max(4 * cycles, 24.0 * (1 << product.layouts.step_bits)));
  }

  void run_access(const Op& op) {
    const MemoryOp access(op);
    const Access& plan = op.annotations.get<Access>();
    execute(op.annotations.has<Boxes>() ? plan.layout.size() / 4.0
                                        : 4.0 * plan.layout.size() / plan.vector);
    if (access.writes()) return;
    loads += weight_ * static_cast<double>(access.tile().bytes()) / target_.load_rate;
    arrivals_[op.result()] = now_ + from_memory;
  }

  void run_exchange(const Op& op) {
    const Layout layout = layout_of(op.operands[0]);
    if (op.opcode == Opcode::to_shared) transfer(layout, op.result());
    if (op.opcode == Opcode::convert_layout || op.opcode == Opcode::take)
      for (const Value* side : {op.operands[0], op.result()})
        transfer(bytes_of(layout_of(side), side->type.dtype), 8);
    if (op.has_combiner()) transfer(bytes_of(layout_of(op.result()), f32) * (1 + warps_), 8);
    // A buffer that every trip uses must first have been read by all.
    if (op.opcode == Opcode::to_shared) wait(2 * of_barrier);
    wait(of_barrier + 2 * from_shared);
  }

  void run_reduce(const Op& op) {
    const Layout layout = layout_of(op.operands[0]);
    const int rounds = std::popcount(layout.lanes().inputs_reaching(op.get<ir::IndexBits>().mask));
    // A position takes a comparison and a select an element, and shuffles of its own.
    const bool finds = op.annotations.has<FindsPosition>();
    execute((layout.size() + 2.0 * rounds * layout_of(op.result()).size()) *
            (finds ? 3 : count_of(op.body().ops)));
    wait(rounds * of_shuffle * (finds ? 2 : 1));
  }

  void run(const Block& block) {
    for (const Op* op : block.ops) {
      if (op->kind() == OpKind::rearrange) {
        arrivals_[op->result()] = arrivals_.lookup(op->operands[0]);
        continue;
      }
      for (const Value* operand : op->operands) {
        findings.waits_for_loads |= weight_ > 1 && arrivals_.lookup(operand) > now_;
        wait_until(arrivals_.lookup(operand));
      }
      if (op->annotations.has<Scratch>() && !MemoryOp::matches(*op)) run_exchange(*op);
      run(*op);
    }
  }

  void run(const Op& op) {
    if (op.is_loop()) return run_loop(op);
    if (MemoryOp::matches(op)) return run_access(op);
    switch (op.opcode) {
    case Opcode::if_else: return is_for_edges(op) ? execute(4) : run(op.body());
    case Opcode::wgmma: return run_wgmma(op);
    case Opcode::mma_wait: return run_wait(op);
    case Opcode::mma: return run_mma(op);
    case Opcode::reduce: return run_reduce(op);
    case Opcode::barrier: return wait(of_barrier);
    case Opcode::ring_acquire: return wait(from_shared);
    case Opcode::ring_release: return execute(4);
    case Opcode::read_shared:
      transfer(layout_of(op.result()), op.operands[0]);
      arrivals_[op.result()] = now_ + from_shared;
      return;
    case Opcode::convert_layout:
      if (!op.annotations.has<Scratch>() &&
          layout_of(op.result()).threads != layout_of(op.operands[0]).threads)
        execute(2 * elements(op.result()));
      return;
    case Opcode::map: return execute(elements(op.result()) * count_of(op.body().ops));
    default:
      // The units for special functions are narrower than the others.
      if (op.kind() == OpKind::elementwise || op.opcode == Opcode::scan)
        execute(elements(op.result()) * (op.mode().approx ? 4 : instructions_an_element(op)));
    }
  }

  void count_fills(const Block& block, double weight) {
    for (const Op* op : block.ops) {
      if (op->opcode == Opcode::ring_fill && weight > 1)
        fills_in_loops[op->operands[0]->def] += weight;
      if (op->opcode == Opcode::copy_async || op->opcode == Opcode::write_stage) {
        const auto bytes = static_cast<double>(op->operands[0]->type.live_size() *
                                               size_of(op->operands[0]->type.dtype));
        loads += weight * bytes / target_.load_rate;
        shared_memory += weight * bytes / shared_rate;
      }
      for (const Block* region : op->regions)
        count_fills(*region, weight * (op->is_loop() ? trips_of(*op) : 1));
    }
  }

  const Target& target_;
  const IntegerFacts integers_;
  const double warps_;
  double weight_ = 1, now_ = 0, tensor_cores_free_ = 0;
  std::deque<Running> running_;
  DenseMap<const Value*, double> arrivals_;
};

/// Whether a live element would belong to a thread that is not started.
bool needs_absent_threads(const Block& consumers) {
  const int threads = team_of(consumers).threads;
  const auto is_lost = [&](const Layout& layout, const Type& type) {
    return !(layout.copies() & threads) && type.is_live(layout.threads(threads));
  };
  return !is_power_of_two(threads) && ir::contains_op(consumers, [&](const Op& op) {
    if (const Access* access = op.annotations.find<Access>())
      return is_lost(access->layout, MemoryOp(op).tile());
    return llvm::any_of(op.results, [&](const Value* x) {
      return x->annotations.has<Layout>() && is_lost(layout_of(x), x->type);
    });
  });
}

double resident_blocks(const Request& request, const RegisterPlan& registers,
                       const SharedMap& shared) {
  const Target& target = request.target;
  const int each = registers.consumers.registers
                       ? registers_per_sm
                       : registers.launched *
                             std::clamp(registers.needed, 64, std::max(registers.available, 64));
  const int fit =
      std::min({target.threads_per_sm / registers.launched, registers_per_sm / each,
                target.shared_per_sm() / std::max(shared.bytes + target.shared_reserved(), 1)});
  // The grid's class is a lower bound, and a factor of 4 wide.
  const double blocks = std::ldexp(2.0, request.facts.grid.total_bits) / target.sms;
  return std::max(std::min<double>(fit, blocks), 1.0);
}

} // namespace

Estimate estimate(const Function& function, const Request& request, const RegisterPlan& registers,
                  const SharedMap& shared) {
  if (shared.bytes > request.target.shared_per_block) return {INFINITY, false, true, {}};
  if (needs_absent_threads(consumers_of(function))) return {INFINITY, false, false, {}};
  Walk walk(function, request.target);
  Estimate found = walk.findings;
  double fetching = 0;
  for (const auto& [ring, fills] : walk.fills_in_loops) {
    const SharedMap::Placed placed = shared.rings.lookup(ring);
    const int ahead = placed.ring.stages - placed.held;
    found.lacks_shared_memory |= ahead == 0;
    found.has_shallow_ring |= ahead <= 1 || placed.ring.stages < 4;
    if (ahead == 0) walk.elapsed += fills * from_memory;
    fetching = std::max(fetching, fills * from_memory / (ahead + 1));
  }

  const double resident = resident_blocks(request, registers, shared);
  const double issuing = walk.issue * registers.consumers.threads / warpgroup_size;
  const double busiest =
      norm(8, {issuing, walk.tensor_cores, walk.shared_memory, walk.loads, fetching / resident});
  found.is_balanced =
      resident < 2 && issuing > 1.07 * walk.tensor_cores && issuing < 1.35 * walk.tensor_cores;
  const int excess = std::max(registers.least + registers.nested - registers.available, 0);
  found.spills = excess > 0;
  found.cycles =
      norm(3, {busiest, walk.elapsed / resident}) * (found.spills ? 1.25 + excess / 32.0 : 1);
  return found;
}

} // namespace tilejit::codegen
