// mma.sync and wgmma.
#include "host/simulator.h"

#include <cmath>
#include <cstring>

namespace simulated {
namespace {

namespace tj = tilejit;

/// What an accumulator holds while wgmma owns it: a NaN, and an unlikely integer.
constexpr unsigned in_flight = 0x7fd5a5a5;

tj::DType dtype_of(Element element) {
  static constexpr tj::DType types[] = {tj::f16,    tj::bf16, tj::tf32, tj::f8e4m3,
                                        tj::f8e5m2, tj::i8,   tj::u8};
  return types[static_cast<int>(element)];
}

int bytes_of(Element element) {
  return element == Element::tf32 ? 4 : element < Element::tf32 ? 2 : 1;
}
bool is_integer(Element element) { return element >= Element::i8; }
bool can_mix(Element a, Element b) {
  return a == b || (bytes_of(a) == 1 && bytes_of(b) == 1 && is_integer(a) == is_integer(b));
}

/// Decodes `bytes` of elements, and puts them `step` apart.
void decode(float* to, int step, const void* from, int bytes, Element element) {
  static std::array<std::vector<float>, 7> tables;
  const int size = bytes_of(element);
  std::vector<float>& table = tables[static_cast<int>(element)];
  if (table.empty() && size < 4)
    for (unsigned bits = 0; bits < 1U << 8 * size; ++bits)
      table.push_back(static_cast<float>(
          tj::ir::to_double(tj::ir::read_element(&bits, dtype_of(element)), dtype_of(element))));
  for (int byte = 0; byte < bytes; byte += size, to += step) {
    const auto* at = static_cast<const unsigned char*>(from) + byte;
    unsigned bits = size == 1 ? at[0] : at[0] | at[1] << 8;
    if (size == 4) std::memcpy(&bits, at, 4);
    *to = size == 4 ? std::bit_cast<float>(bits & ~0x1fffU) : table[bits];
  }
}

/// Puts a lane's words in a matrix whose rows are 32 bytes of K. Four lanes hold half a row; A has
/// four words for 16 rows, and B two for 8.
void place_fragment(float* matrix, int lane, const unsigned* words, int count, Element element) {
  const int size = bytes_of(element);
  for (int i = 0; i < count; ++i) {
    const int row = lane / 4 + (count == 4 ? i % 2 * 8 : 0), half = count == 4 ? i / 2 : i;
    decode(matrix + (row * 32 + half * 16 + lane % 4 * 4) / size, 1, words + i, 4, element);
  }
}

/// Adds a lane's part of a product of 16 rows and `n` columns to its sums.
void multiply(unsigned* sums, int lane, const float* a, const float* b, int n, Element element) {
  const int depth = 32 / bytes_of(element);
  for (int i = 0; i < n / 2; ++i) {
    const float *row = a + (lane / 4 + i / 2 % 2 * 8) * depth,
                *column = b + (i / 4 * 8 + lane % 4 * 2 + i % 2) * depth;
    double product = 0;
    for (int k = 0; k < depth; ++k) product += double{row[k]} * column[k];
    sums[i] =
        is_integer(element)
            ? sums[i] + static_cast<int>(product)
            : std::bit_cast<unsigned>(static_cast<float>(product + std::bit_cast<float>(sums[i])));
  }
}

/// The shared address of element (mn, k) of the operand that a descriptor names.
unsigned address_in(unsigned long long descriptor, bool mn_major, int mn, int k, int size) {
  const auto field = [&](int first_bit) {
    return static_cast<unsigned>(descriptor >> first_bit & 0x3fff) * 16;
  };
  const unsigned start = field(0), leading = field(16), stride = field(32), mode = descriptor >> 62;
  // With no swizzle, the operand is made of blocks of 8 rows of 16 bytes.
  if (mode == 0)
    return start + mn / 8 * stride + k * size / 16 * leading + (mn_major ? k : mn) % 8 * 16;
  const unsigned row_bytes = 256 >> mode;
  const unsigned plain = mn_major ? start + mn * size / row_bytes * leading +
                                        mn * size % row_bytes + k / 8 * stride + k % 8 * row_bytes
                                  : start + mn / 8 * stride + mn % 8 * row_bytes + k * size;
  return plain ^ plain / 128 % (row_bytes / 16) * 16;
}

} // namespace

void Simulator::mma_sync(Element a_element, Element b_element, void* sums, const unsigned* a,
                         const unsigned* b) {
  struct Fragments {
    void* sums;
    const unsigned *a, *b;
  };
  as_warp("mma.sync", Fragments{sums, a, b}, [&](const Lanes<Fragments>& lanes) {
    if (a_element == Element::f64) {
      needs(80, "mma.sync of f64");
      // Lane l holds place l % 4 along K, of rows l / 4 and 8 further down, and of column l / 4;
      // and then the same 4 places on.
      const auto at = [](const unsigned* w) {
        return std::bit_cast<double>(std::array{w[0], w[1]});
      };
      for (int lane = 0; lane < 32; ++lane)
        for (int i = 0; i < 4; ++i)
          for (int k = 0; k < 8; ++k) {
            double& sum = static_cast<double*>(lanes[lane]->sums)[i];
            sum = std::fma(at(lanes[lane / 4 * 4 + k % 4]->a + (i & 2) + k / 4 * 4),
                           at(lanes[(lane % 4 * 2 + i % 2) * 4 + k % 4]->b + k / 4 * 2), sum);
          }
      return;
    }
    if (!can_mix(a_element, b_element)) stop("mma.sync cannot mix these types");
    if (a_element != Element::f16 && !is_integer(a_element))
      needs(bytes_of(a_element) == 1 ? 89 : 80, "mma.sync of this type");
    float rows[16 * 32], columns[8 * 32];
    for (int lane = 0; lane < 32; ++lane) {
      place_fragment(rows, lane, lanes[lane]->a, 4, a_element);
      place_fragment(columns, lane, lanes[lane]->b, 2, b_element);
    }
    for (int lane = 0; lane < 32; ++lane)
      multiply(static_cast<unsigned*>(lanes[lane]->sums), lane, rows, columns, 8, a_element);
  });
}

/// Rows `first` and on of A, or columns of B, each with its elements of K side by side.
std::vector<float> Simulator::read_operand(unsigned long long descriptor, Element element,
                                           bool mn_major, int first, int count) {
  const int size = bytes_of(element), depth = 32 / size, run = 16 / size;
  if (mn_major && size != 2) stop("wgmma transposes only f16 and bf16");
  const Stamp stamp = stamp_in(warp().products, warp().products.committed + 1);
  std::vector<float> matrix(count * depth);
  for (int mn = 0; mn < count; mn += mn_major ? run : 1)
    for (int k = 0; k < depth; k += mn_major ? 1 : run) {
      const unsigned address = address_in(descriptor, mn_major, first + mn, k, size);
      decode(&matrix[mn * depth + k], mn_major ? depth : 1,
             touch(block(), address, 16, Access::wgmma, thread(), stamp), 16, element);
    }
  return matrix;
}

void Simulator::check_untouched(const Busy& sums) {
  if (std::count(sums.registers, sums.registers + sums.values.size(), in_flight) !=
      std::ssize(sums.values))
    stop("an accumulator was written between its wgmma and the wait");
}

/// Takes the accumulator from its thread, and returns the true values.
unsigned* Simulator::hold_sums(Thread& owner, const WgmmaCall& call) {
  auto* const registers = static_cast<unsigned*>(call.sums);
  const int count = call.n / 2;
  auto held = llvm::find_if(owner.sums, [&](const Busy& busy) {
    return busy.registers < registers + count && registers < busy.registers + busy.values.size();
  });
  if ((held == owner.sums.end() || call.a_registers) && !warp().has_wgmma_fence)
    stop("a wgmma takes registers with no wgmma_fence before it");
  if (held == owner.sums.end()) {
    if (call.accumulate && std::count(registers, registers + count, in_flight))
      stop("an accumulator was read between its wgmma and the wait");
    held = owner.sums.insert(held, {registers, {registers, registers + count}, 0});
    std::fill_n(registers, count, in_flight);
  }
  if (held->registers != registers || std::ssize(held->values) != count)
    stop("wgmmas of different shapes share an accumulator with no wait between them");
  check_untouched(*held);
  held->group = warp().products.committed + 1;
  if (!call.accumulate) std::fill_n(held->values.begin(), count, 0);
  return held->values.data();
}

void Simulator::wgmma(const WgmmaCall& call) {
  as_warp("wgmma", call, [&](const Lanes<WgmmaCall>& lanes) {
    if (setup_.sm != 90) stop("sm_{} has no wgmma", setup_.sm);
    if (static_cast<int>(thread_index() | 127) >= setup_.threads)
      stop("wgmma needs a whole warpgroup");
    if (!can_mix(call.a_element, call.b_element) || call.n < 8 || call.n > 256 ||
        call.n % (is_integer(call.a_element) && call.n > 32 ? 16 : 8))
      stop("there is no wgmma of these types with N = {}", call.n);
    std::vector<float> a(16 * 32);
    if (!call.a_registers)
      a = read_operand(call.a, call.a_element, call.transpose_a,
                       static_cast<int>(thread_index() / 32 % 4 * 16), 16);
    const std::vector<float> b = read_operand(call.b, call.b_element, call.transpose_b, 0, call.n);
    for (int lane = 0; lane < 32; ++lane) {
      if (lanes[lane]->a != call.a || lanes[lane]->b != call.b)
        stop("the lanes of a warp give wgmma different descriptors");
      auto* const words = const_cast<unsigned*>(lanes[lane]->a_registers);
      if (!words) continue;
      place_fragment(a.data(), lane, words, 4, call.a_element);
      thread_in(lane).factors.push_back({words, {words, words + 4}, warp().products.committed + 1});
    }
    for (int lane = 0; lane < 32; ++lane)
      multiply(hold_sums(thread_in(lane), *lanes[lane]), lane, a.data(), b.data(), call.n,
               call.a_element);
  });
}

void Simulator::wgmma_fence() {
  join_warp("wgmma_fence", nullptr, [&](const Lanes<void>&) { warp().has_wgmma_fence = true; });
}

void Simulator::wgmma_commit() {
  join_warp("wgmma_commit", nullptr, [&](const Lanes<void>&) { ++warp().products.committed; });
}

void Simulator::wgmma_wait(int pending) {
  join_warp("wgmma_wait", nullptr, [&](const Lanes<void>&) {
    Queue& products = warp().products;
    if (products.committed <= products.finished + pending) return;
    const Knowledge news = finish(products, products.committed - pending);
    const auto is_free = [&](const Busy& busy) { return busy.group <= products.finished; };
    for (int lane = 0; lane < 32; ++lane) {
      Thread& owner = thread_in(lane);
      learn(owner, news);
      for (const Busy& words : llvm::make_filter_range(owner.factors, is_free))
        if (!std::equal(words.values.begin(), words.values.end(), words.registers))
          stop("the registers of A were written between their wgmma and the wait");
      for (const Busy& sums : llvm::make_filter_range(owner.sums, is_free)) {
        check_untouched(sums);
        llvm::copy(sums.values, sums.registers);
        warp().has_wgmma_fence = false;
      }
      llvm::erase_if(owner.factors, is_free);
      llvm::erase_if(owner.sums, is_free);
    }
  });
}

} // namespace simulated
