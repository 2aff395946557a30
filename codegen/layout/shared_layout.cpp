#include "layout/shared_layout.h"

namespace tilejit::codegen {
namespace {

using Bits = SmallVector<uint32_t, 20>;

void append_new(Bits& order, ArrayRef<uint32_t> candidates, int up_to = 32) {
  for (const uint32_t index_bit : candidates)
    if (index_bit && count_of(order) < up_to && !llvm::is_contained(order, index_bit))
      order.push_back(index_bit);
}

/// Lays the index bits out one after another, in `order`.
LinearMap offsets_in_order(ArrayRef<uint32_t> order, int element_bytes) {
  LinearMap offsets;
  offsets.images.resize(order.size());
  for (int place = 0; place < count_of(order); ++place)
    offsets.images[log2_of(order[place])] = element_bytes << place;
  return offsets;
}

/// After the vector, the writer's lanes fill a line.
Bits exchange_order(Bits order, const Layout& writer, const Layout& reader) {
  append_new(order, writer.lanes().images);
  append_new(order, reader.lanes().images);
  // What comes last picks the round, which is cheapest when both sides have it in registers.
  append_new(order, writer.threads.images);
  append_new(order, reader.threads.images);
  append_new(order, writer.registers.images);
  return order;
}

/// If the reader's vectors are the rows or the columns of the writer's 8 x 8 matrices of 16-bit
/// elements, the index bits of one, those of a vector first.
Bits matrix_for(const Layout& writer, const Layout& reader) {
  if (writer.registers.bits() < 3 || writer.copies() & low_bits(lane_bits)) return {};
  const ArrayRef<uint32_t> lanes = writer.threads.images;
  Bits matrix = {writer.registers.images[0], lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]};
  for (int turn = 0; turn < 2; ++turn) {
    if (reader.leading_in_registers(matrix) >= 3) return matrix;
    std::rotate(matrix.begin(), matrix.begin() + 3, matrix.end());
  }
  return {};
}

/// Moves each of the reader's lanes that would land in the same banks of another line over by a
/// bank bit that its lanes do not use. False if there are too few.
bool spread_reader(LinearMap& offsets, const Layout& reader, int reader_vector_bits,
                   int writer_vector_bits, int element_bytes, int max_bytes) {
  const int lanes_at_once =
      std::min(log2_of(line_bytes / element_bytes) - reader_vector_bits, lane_bits);
  const LinearMap lanes = reader.threads.slice(0, lanes_at_once);
  const uint32_t fixed = std::max(element_bytes << writer_vector_bits, 4) - 1;
  uint32_t free_banks = (line_bytes - 1) & ~fixed & ~lanes.then(offsets).reach();
  for (const uint32_t index_bit : lanes.images) {
    if (offsets(index_bit) < line_bytes || offsets(index_bit) >= uint32_t(max_bytes)) continue;
    if (!free_banks) return false;
    offsets.images[log2_of(index_bit)] ^= std::bit_floor(free_banks);
    free_banks -= std::bit_floor(free_banks);
  }
  return true;
}

/// Whether `run` covers `bytes` in order from `first`, and no other offset disturbs them.
bool covers(ArrayRef<uint32_t> run, uint32_t first, const SharedCopy& copy) {
  for (int i = 0; i < count_of(run); ++i)
    if (run[i] != first << i) return false;
  const uint32_t inside = (first << run.size()) - 1;
  return std::popcount(copy.registers.inputs_reaching(inside)) +
             std::popcount(copy.threads.inputs_reaching(inside)) ==
         count_of(run);
}

/// ldmatrix and stmatrix move 8 rows of 16 bytes for each 32-bit register. Lane l gives the address
/// of row l % 8 of matrix l / 8.
std::optional<SharedCopy> as_matrix(const SharedCopy& plain, int element_bytes, int register_bits,
                                    bool transposed) {
  const int word_bits = log2_of(4 / element_bytes),
            matrix_bits = std::min(register_bits - word_bits, 2);
  if (matrix_bits < 1 || (transposed && element_bytes > 2)) return std::nullopt;
  const ArrayRef<uint32_t> registers = plain.registers.images, lanes = plain.threads.images;
  Bits along(registers.begin(), registers.begin() + word_bits),
      across = {lanes[2], lanes[3], lanes[4]};
  along.append({lanes[0], lanes[1]});
  // It is 16 bits that are transposed, so two bytes stay together.
  if (transposed) std::swap_ranges(across.begin(), across.end(), along.end() - 3);
  if (!covers(along, element_bytes, plain)) return std::nullopt;

  SharedCopy copy = plain;
  copy.kind = transposed ? SharedCopy::Kind::transposed_matrix : SharedCopy::Kind::matrix;
  copy.elements = 1 << (word_bits + matrix_bits);
  across.append({registers[word_bits], matrix_bits == 2 ? registers[word_bits + 1] : 0});
  llvm::copy(across, copy.threads.images.begin());
  return copy;
}

} // namespace

SharedLayout SharedLayout::swizzled(ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer, int bits,
                                    int element_bytes) {
  Bits order;
  append_new(order, inner, log2_of(line_bytes / element_bytes));
  const int row_bytes = element_bytes << order.size();
  append_new(order, outer);
  append_new(order, inner);
  append_new(order, LinearMap::identity(bits).images);
  return {offsets_in_order(order, element_bytes), row_bytes > max_vector_bytes ? row_bytes : 0};
}

SharedLayout SharedLayout::in_order(ArrayRef<uint32_t> order, int element_bytes) {
  return {offsets_in_order(order, element_bytes)};
}

LinearMap SharedLayout::offsets() const {
  LinearMap map = plain;
  for (uint32_t& offset : map.images) offset ^= swizzle ? offset >> 3 & (swizzle - 1) & ~15U : 0;
  return map;
}

SmallVector<uint32_t> SharedLayout::order() const {
  SmallVector<uint32_t> bits(LinearMap::identity(plain.bits()).images);
  llvm::sort(bits, [&](uint32_t a, uint32_t b) { return plain(a) < plain(b); });
  return bits;
}

std::optional<Descriptor> Descriptor::of(const SharedLayout& layout, ArrayRef<uint32_t> k,
                                         ArrayRef<uint32_t> other, int element_bytes) {
  const auto counts_from = [&](ArrayRef<uint32_t> bits, uint32_t first) {
    return llvm::all_of(llvm::seq(0, count_of(bits)),
                        [&](int i) { return layout.plain(bits[i]) == first << i; });
  };
  if (!layout.swizzle) return std::nullopt;
  const ArrayRef<uint32_t> step = k.take_front(log2_of(32 / element_bytes));
  if (counts_from(step, element_bytes) && counts_from(other, layout.swizzle)) return {{true, 16}};

  // Only 16-bit operands can be transposed.
  const size_t row_bits = log2_of(layout.swizzle / element_bytes);
  if (element_bytes != 2 || other.size() < row_bits) return std::nullopt;
  const ArrayRef<uint32_t> panels = other.drop_front(row_bits);
  const uint32_t panel_bytes = panels.empty() ? 16 : layout.plain(panels[0]);
  if (counts_from(other.take_front(row_bits), element_bytes) && counts_from(step, layout.swizzle) &&
      counts_from(panels, panel_bytes))
    return {{false, panel_bytes}};
  return std::nullopt;
}

LinearMap exchange_layout(const Layout& writer, const Layout& reader, int element_bytes,
                          int max_bytes, bool has_stmatrix) {
  const int chunk_bits = log2_of(max_vector_bytes / element_bytes);
  if (const Bits matrix = matrix_for(writer, reader);
      has_stmatrix && element_bytes == 2 && !matrix.empty()) {
    LinearMap offsets = offsets_in_order(exchange_order(matrix, writer, reader), element_bytes);
    if (spread_reader(offsets, reader, chunk_bits, chunk_bits, element_bytes, max_bytes))
      return offsets;
  }
  Bits vector;
  append_new(vector, writer.registers.masked(reader.registers.reach()).images, chunk_bits);
  const int common_bits = count_of(vector);
  // The writer's vectors may be wider than the reader's, as long as that leaves enough banks.
  append_new(vector, writer.registers.images, chunk_bits);
  for (;; vector.pop_back()) {
    LinearMap offsets = offsets_in_order(exchange_order(vector, writer, reader), element_bytes);
    if (spread_reader(offsets, reader, common_bits, count_of(vector), element_bytes, max_bytes) ||
        count_of(vector) == common_bits)
      return offsets;
  }
}

SharedCopy SharedCopy::choose(const Layout& layout, const LinearMap& offsets, int element_bytes,
                              bool allow_matrix, int register_bits) {
  SharedCopy copy{Kind::vector, 1, layout.registers.then(offsets), layout.threads.then(offsets)};
  for (int bits = 1; bits <= register_bits && element_bytes << bits <= max_vector_bytes; ++bits)
    if (covers(ArrayRef<uint32_t>(copy.registers.images).take_front(bits), element_bytes, copy))
      copy.elements = 1 << bits;
  if (allow_matrix && element_bytes <= 4)
    for (const bool transposed : {false, true})
      if (auto matrix = as_matrix(copy, element_bytes, register_bits, transposed);
          matrix && matrix->elements > copy.elements)
        return *matrix;
  return copy;
}

Layout ordered_for(const Layout& layout, const LinearMap& offsets, int element_bytes) {
  Bits vector;
  for (uint32_t offset = element_bytes; offset < max_vector_bytes; offset *= 2) {
    const auto* found = llvm::find_if(layout.registers.images,
                                      [&](uint32_t image) { return offsets(image) == offset; });
    if (found == layout.registers.images.end()) break;
    vector.push_back(*found);
  }
  return layout.with_first(vector);
}

} // namespace tilejit::codegen
