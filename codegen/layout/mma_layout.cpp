#include "layout/mma_layout.h"

namespace tilejit::codegen {
namespace {

/// The index bits of one axis that a layout has yet to place.
struct Unplaced {
  ArrayRef<uint32_t> bits;

  size_t size() const { return bits.size(); }
  /// Both give 0 once there are none.
  uint32_t lowest() { return bits.empty() ? 0 : std::exchange(bits, bits.drop_front()).front(); }
  uint32_t highest() { return bits.empty() ? 0 : std::exchange(bits, bits.drop_back()).back(); }
  void move_to(LinearMap& map, size_t count = 32) {
    for (; count && size(); --count) map.images.push_back(lowest());
  }
};

struct Accumulator {
  explicit Accumulator(const MatrixBits& bits) : batch{bits.batch}, m{bits.rows}, n{bits.columns} {}

  /// Each warp bit takes what `next` gives, and registers the rest.
  Layout finish(int thread_bits, function_ref<uint32_t()> next) {
    while (layout.threads.bits() < thread_bits) layout.threads.images.push_back(next());
    for (Unplaced* axis : {&n, &m, &batch}) axis->move_to(layout.registers);
    return layout;
  }

  Unplaced batch, m, n;
  Layout layout;
};

Layout tensor_core_accumulator(const MatrixBits& bits, Engine engine, int thread_bits,
                               bool whole_rows) {
  Accumulator a(bits);
  a.layout.registers.images = {a.n.lowest()};
  a.layout.threads.images = {a.n.lowest(), a.n.lowest(), a.m.lowest(), a.m.lowest(), a.m.lowest()};
  a.layout.registers.images.push_back(a.m.lowest());
  return a.finish(thread_bits, [&] {
    // Each warpgroup keeps whole 64-column panels of the right operand.
    if (engine == Engine::wgmma)
      return a.m.size() ? a.m.lowest() : a.n.size() > 3 && !whole_rows ? a.n.highest() : 0;
    // A square piece a warp reads the least shared memory.
    return (a.batch.size()                           ? a.batch
            : !whole_rows && a.n.size() > a.m.size() ? a.n
                                                     : a.m)
        .highest();
  });
}

/// ldmatrix takes no f64, so lanes read for themselves: half a warp at once, four places along K
/// in each of four rows. This order of the rows puts those in different banks of a swizzled tile.
void spread_over_banks(llvm::MutableArrayRef<uint32_t> rows, bool k_major) {
  if (rows.size() < 4) return;
  if (k_major) std::rotate(rows.begin(), rows.begin() + 1, rows.begin() + 3);
  if (!k_major) std::rotate(rows.begin() + 1, rows.begin() + 3, rows.begin() + 4);
}

/// A 32-bit register holds neighbours along K, four lanes hold the next ones, and a second register
/// the half after that. On the left, the register for the rows 8 further down comes between the
/// two.
Layout fragments(const Layout& accumulator, const ProductShape& shape, bool is_left) {
  const LinearMap onto = is_left ? shape.onto_left() : shape.onto_right();
  const LinearMap registers = accumulator.registers.then(onto);
  Unplaced k{is_left ? shape.left.columns : shape.right.rows};
  Layout layout{{}, accumulator.threads.then(onto)};
  auto& lanes = layout.threads.images;
  // On the right a lane holds one column, where the accumulator's holds two.
  if (!is_left)
    std::tie(lanes[2], lanes[3], lanes[4]) = std::tuple(registers.images[0], lanes[0], lanes[1]);
  k.move_to(layout.registers, log2_of(product_step(shape.dtype) / 8));
  lanes[0] = k.lowest();
  lanes[1] = k.lowest();
  if (is_left) layout.registers.images.push_back(registers.images[1]);
  k.move_to(layout.registers, 1);
  for (const uint32_t image : llvm::drop_begin(registers.images, 2))
    if (image) layout.registers.images.push_back(image);
  k.move_to(layout.registers);
  return layout;
}

} // namespace

MmaLayouts tensor_core_layouts(const ProductShape& shape, Engine engine, int thread_bits,
                               int block_threads, bool whole_rows, bool left_k_major,
                               bool right_k_major) {
  MatrixBits result = shape.result;
  if (shape.dtype == f64) {
    spread_over_banks(result.rows, left_k_major);
    spread_over_banks(result.columns, right_k_major);
  }
  const Layout accumulator = tensor_core_accumulator(result, engine, thread_bits, whole_rows);
  MmaLayouts layouts{accumulator, fragments(accumulator, shape, true),
                     fragments(accumulator, shape, false),
                     log2_of(shape.k() / product_step(shape.dtype))};
  // The assembler wants one instruction's accumulators to fit in the registers that a thread starts
  // with.
  constexpr int other_registers = 32;
  const int room = 2 * (initial_registers(block_threads) - other_registers);
  const int widest = shape.live_n <= room ? 256 : std::bit_floor<unsigned>(room);
  if (engine == Engine::wgmma)
    layouts.instruction_n = std::min(
        {widest, 4 << std::popcount(accumulator.registers.then(shape.onto_right()).reach())});
  return layouts;
}

SmallVector<WgmmaPiece> wgmma_pieces(const ProductShape& shape, const MmaLayouts& layouts) {
  SmallVector<WgmmaPiece> pieces;
  for (int r = 0; r < layouts.accumulator.size(); r += layouts.instruction_n / 2)
    if (const uint32_t first = layouts.accumulator.registers(r); shape.type.is_live(first)) {
      const int64_t left = shape.live_n - shape.column(first);
      const int granule = ir::is_integer(shape.dtype) && left > 32 ? 16 : 8;
      pieces.push_back(
          {r, std::min(static_cast<int>(round_up(left, granule)), layouts.instruction_n)});
    }
  return pieces;
}

MmaLayouts fma_layouts(const ProductShape& shape, int thread_bits, bool left_k_major,
                       bool right_k_major) {
  Accumulator a(shape.result);
  const int spare = std::max(log2_of(shape.batches() * shape.m() * shape.n()) - thread_bits, 0);
  const int vector_bits = std::min(log2_of(max_vector_bytes / shape.element_bytes), 2);
  if (!right_k_major) a.n.move_to(a.layout.registers, std::min(vector_bits, (spare + 1) / 2));
  const size_t n_held = a.layout.registers.bits();
  if (!left_k_major) a.m.move_to(a.layout.registers, std::min(vector_bits, spare / 2));
  const size_t m_held = a.layout.registers.bits() - n_held;
  a.n.move_to(a.layout.threads, 3);
  a.m.move_to(a.layout.threads, 2);
  const Layout accumulator = a.finish(thread_bits, [&] {
    const bool along_n = !a.m.size() || (a.n.size() && a.n.size() + n_held > a.m.size() + m_held);
    return (a.batch.size() ? a.batch : along_n ? a.n : a.m).highest();
  });

  const size_t step_size =
      std::min<size_t>(shape.element_bytes == 8 ? 1 : 2, shape.left.columns.size());
  const auto operand = [&](const LinearMap& onto, ArrayRef<uint32_t> k, bool k_major) {
    Layout layout = accumulator.through(onto);
    auto& registers = layout.registers.images;
    registers.insert(k_major ? registers.begin() : registers.end(), k.begin(),
                     k.begin() + step_size);
    registers.append(k.begin() + step_size, k.end());
    return layout;
  };
  return {accumulator, operand(shape.onto_left(), shape.left.columns, left_k_major),
          operand(shape.onto_right(), shape.right.rows, right_k_major),
          static_cast<int>(shape.left.columns.size() - step_size)};
}

} // namespace tilejit::codegen
