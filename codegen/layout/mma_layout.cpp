#include "layout/mma_layout.h"

namespace tilejit::codegen {
namespace {

/// Hands out the index bits of an accumulator, lowest first along each axis.
struct Dealer {
  explicit Dealer(const MatrixBits& bits) : batch(bits.batch), m(bits.rows), n(bits.columns) {}

  static void deal(LinearMap& to, ArrayRef<uint32_t>& from, size_t count = 1) {
    count = std::min(count, from.size());
    to.images.append(from.begin(), from.begin() + count);
    from = from.drop_front(count);
  }
  static void deal_highest(LinearMap& to, ArrayRef<uint32_t>& from) {
    to.images.push_back(from.back());
    from = from.drop_back();
  }
  Layout finish(int thread_bits) {
    layout.threads.images.resize(thread_bits);
    for (ArrayRef<uint32_t>* axis : {&n, &m, &batch}) deal(layout.registers, *axis, axis->size());
    return layout;
  }

  /// One warp's 16 x 8 piece, the same for mma.sync and wgmma.
  void deal_fragment() {
    deal(layout.registers, n);
    deal(layout.threads, n, 2);
    deal(layout.threads, m, 3);
    deal(layout.registers, m);
  }

  ArrayRef<uint32_t> batch, m, n;
  Layout layout;
};

Layout wgmma_accumulator(const MatrixBits& bits, int thread_bits, bool whole_rows) {
  Dealer d(bits);
  d.deal_fragment();
  while (d.layout.threads.bits() < thread_bits) {
    if (!d.m.empty())
      Dealer::deal(d.layout.threads, d.m);
    else if (d.n.size() > 3 && !whole_rows) // each warpgroup keeps whole 64-column panels of B
      Dealer::deal_highest(d.layout.threads, d.n);
    else
      break;
  }
  return d.finish(thread_bits);
}

Layout mma_sync_accumulator(const MatrixBits& bits, int thread_bits, bool whole_rows) {
  Dealer d(bits);
  d.deal_fragment();
  while (d.layout.threads.bits() < thread_bits) {
    // A square piece a warp reads the least shared memory.
    const bool along_n = !whole_rows && d.n.size() > d.m.size();
    ArrayRef<uint32_t>& axis = !d.batch.empty() ? d.batch : along_n ? d.n : d.m;
    if (axis.empty()) break;
    Dealer::deal_highest(d.layout.threads, axis);
  }
  return d.finish(thread_bits);
}

Layout fma_accumulator(const MmaShape& shape, int thread_bits) {
  const MatrixBits bits(shape.accumulator);
  Dealer d(bits);
  const int spare = std::max(shape.accumulator.bits() - thread_bits, 0);
  const int vector_bits = log2_of(max_vector_bytes / size_of(shape.a.dtype));
  if (!shape.b_k_major)
    Dealer::deal(d.layout.registers, d.n, std::min({vector_bits, 2, (spare + 1) / 2}));
  if (!shape.a_k_major)
    Dealer::deal(d.layout.registers, d.m, std::min({vector_bits, 2, spare / 2}));
  size_t n_held = std::popcount(d.layout.registers.reach() & low_bits(count_of(bits.columns)));
  size_t m_held = d.layout.registers.bits() - n_held;
  Dealer::deal(d.layout.threads, d.n, 3);
  Dealer::deal(d.layout.threads, d.m, 2);
  while (d.layout.threads.bits() < thread_bits) {
    const bool along_n = d.m.empty() || (!d.n.empty() && d.n.size() + n_held > d.m.size() + m_held);
    ArrayRef<uint32_t>& axis = !d.batch.empty() ? d.batch : along_n ? d.n : d.m;
    if (axis.empty()) break;
    Dealer::deal_highest(d.layout.threads, axis);
  }
  return d.finish(thread_bits);
}

LinearMap onto(const MatrixBits& from, const MatrixBits& to, bool keep_rows) {
  LinearMap map;
  for (const uint32_t column : llvm::seq<uint32_t>(0, from.columns.size()))
    map.images.push_back(keep_rows ? 0 : to.columns[column]);
  for (const uint32_t row : llvm::seq<uint32_t>(0, from.rows.size()))
    map.images.push_back(keep_rows ? to.rows[row] : 0);
  map.images.append(to.batch);
  return map;
}

void insert(LinearMap& map, int position, ArrayRef<uint32_t> images) {
  map.images.insert(map.images.begin() + position, images.begin(), images.end());
}

/// A 32-bit register holds neighbours along K, four lanes hold the next ones, and a second register
/// the half after that. In A, the register for the rows 8 further down comes between the two.
int add_tensor_core_k(Layout& layout, ArrayRef<uint32_t> k, int element_bytes, bool is_a) {
  const int word_bits = log2_of(4 / element_bytes);
  if (!is_a) {
    // B's lanes hold one column each, where the accumulator's hold two.
    const uint32_t first_column = layout.registers.images.front();
    layout.registers.images.erase(layout.registers.images.begin());
    const uint32_t columns[] = {first_column, layout.threads.images[0], layout.threads.images[1]};
    llvm::copy(columns, layout.threads.images.begin() + 2);
  }
  insert(layout.registers, 0, k.take_front(word_bits));
  llvm::copy(k.slice(word_bits, 2), layout.threads.images.begin());
  insert(layout.registers, word_bits + is_a, k[word_bits + 2]);
  insert(layout.registers, layout.registers.bits(), k.drop_front(word_bits + 3));
  return count_of(k) - word_bits - 3;
}

int add_fma_k(Layout& layout, ArrayRef<uint32_t> k, int element_bytes, bool k_major) {
  const ArrayRef<uint32_t> step = k.take_front(element_bytes == 8 ? 1 : 2);
  insert(layout.registers, k_major ? 0 : layout.registers.bits(), step);
  insert(layout.registers, layout.registers.bits(), k.drop_front(step.size()));
  return count_of(k) - count_of(step);
}

} // namespace

MatrixBits::MatrixBits(const Type& type) {
  const int last = type.rank() - 1;
  for (int i = 0; i < type.bits(); ++i)
    (type.axis_mask(last) & bit(i)       ? columns
     : type.axis_mask(last - 1) & bit(i) ? rows
                                         : batch)
        .push_back(bit(i));
}

LinearMap onto_a(const MmaShape& shape) {
  return onto(MatrixBits(shape.accumulator), MatrixBits(shape.a), true);
}

LinearMap onto_b(const MmaShape& shape) {
  return onto(MatrixBits(shape.accumulator), MatrixBits(shape.b), false);
}

MmaLayouts mma_layouts(const MmaShape& shape, int thread_bits, bool whole_rows) {
  const MatrixBits bits(shape.accumulator), a(shape.a), b(shape.b);
  const int element_bytes = size_of(shape.a.dtype);
  MmaLayouts layouts;
  layouts.accumulator =
      shape.engine == Engine::wgmma      ? wgmma_accumulator(bits, thread_bits, whole_rows)
      : shape.engine == Engine::mma_sync ? mma_sync_accumulator(bits, thread_bits, whole_rows)
                                         : fma_accumulator(shape, thread_bits);
  layouts.a = layouts.accumulator.through(onto_a(shape));
  layouts.b = layouts.accumulator.through(onto_b(shape));
  if (shape.engine == Engine::fma) {
    layouts.step_bits = add_fma_k(layouts.a, a.columns, element_bytes, shape.a_k_major);
    add_fma_k(layouts.b, b.rows, element_bytes, shape.b_k_major);
    return layouts;
  }
  layouts.step_bits = add_tensor_core_k(layouts.a, a.columns, element_bytes, true);
  add_tensor_core_k(layouts.b, b.rows, element_bytes, false);
  if (shape.engine == Engine::wgmma) {
    // One instruction's accumulators must fit in the registers that a thread can have.
    const int widest = std::min(256, 1 << (16 - thread_bits));
    const uint32_t columns = low_bits(count_of(bits.columns));
    layouts.instruction_n =
        std::min(widest, 4 << std::popcount(layouts.accumulator.registers.reach() & columns));
  }
  return layouts;
}

} // namespace tilejit::codegen
