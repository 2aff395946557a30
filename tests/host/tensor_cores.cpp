// mma.sync and wgmma.
#include "host/simulator.h"

#include <cstring>

namespace simulated {
namespace {

namespace tj = tilejit;

tj::DType dtype_of(Element element) {
  static constexpr tj::DType types[] = {tj::f16,    tj::bf16, tj::tf32, tj::f8e4m3,
                                        tj::f8e5m2, tj::i8,   tj::u8};
  return types[static_cast<int>(element)];
}

double decode(const void* bytes, tj::DType dtype) {
  return tj::ir::to_double(tj::ir::read_element(bytes, dtype), dtype);
}

/// Element k of a row of A or a column of B: four lanes hold a word each, twice over.
template <class Words>
double from_fragment(const Words& words, int group, int first_word, int second_word, int k,
                     tj::DType dtype) {
  const int byte = k * tj::size_of(dtype);
  const unsigned& word = words[group * 4 + byte / 4 % 4][byte < 16 ? first_word : second_word];
  return decode(reinterpret_cast<const char*>(&word) + byte % 4, dtype);
}

void add_to(void* sums, int i, double product, bool accumulate, tj::DType dtype) {
  if (tj::ir::is_float(dtype)) {
    float& sum = static_cast<float*>(sums)[i];
    sum = static_cast<float>(product + (accumulate ? sum : 0));
  } else {
    unsigned& sum = static_cast<unsigned*>(sums)[i];
    sum = static_cast<unsigned>(static_cast<int>(product)) + (accumulate ? sum : 0);
  }
}

/// The shared address of element (mn, k) of the operand that a descriptor names.
unsigned address_in(unsigned long long descriptor, bool mn_major, int mn, int k, int size) {
  const auto field = [&](int first_bit) {
    return static_cast<unsigned>(descriptor >> first_bit & 0x3fff) * 16;
  };
  const unsigned start = field(0), leading = field(16), stride = field(32),
                 row_bytes = 256 >> (descriptor >> 62);
  const unsigned plain = mn_major ? start + mn * size / row_bytes * leading +
                                        mn * size % row_bytes + k / 8 * stride + k % 8 * row_bytes
                                  : start + mn / 8 * stride + mn % 8 * row_bytes + k * size;
  return plain ^ plain / 128 % (row_bytes / 16) * 16;
}

} // namespace

void Simulator::mma_sync(Element element, void* sums, const unsigned* a, const unsigned* b) {
  const WarpWords& words = gather({a[0], a[1], a[2], a[3], b[0], b[1]});
  const tj::DType dtype = dtype_of(element);
  for (int i = 0; i < 4; ++i) {
    double product = 0;
    for (int k = 0; k < 32 / tj::size_of(dtype); ++k)
      product += from_fragment(words, lane() / 4, i / 2, i / 2 + 2, k, dtype) *
                 from_fragment(words, lane() % 4 * 2 + i % 2, 4, 5, k, dtype);
    add_to(sums, i, product, true, dtype);
  }
}

void Simulator::multiply(const WgmmaCall& call, const WarpWords& a_words) {
  const tj::DType dtype = dtype_of(call.element);
  const int size = tj::size_of(dtype), depth = 32 / size,
            first_row = static_cast<int>(thread_index() / 32 % 4 * 16) + lane() / 4;
  const auto from_shared = [&](unsigned long long descriptor, bool mn_major, int mn, int k) {
    return decode(read_async(address_in(descriptor, mn_major, mn, k, size), size), dtype);
  };
  double rows[2][32];
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < depth; ++k)
      rows[half][k] = call.a_registers
                          ? from_fragment(a_words, lane() / 4, half, half + 2, k, dtype)
                          : from_shared(call.a, call.transpose_a, first_row + 8 * half, k);
  for (int pair = 0; pair < call.n / 4; ++pair) {
    double products[2] = {};
    for (int k = 0; k < depth; ++k) {
      const double b =
          from_shared(call.b, call.transpose_b, pair / 2 * 8 + lane() % 4 * 2 + pair % 2, k);
      for (int half = 0; half < 2; ++half) products[half] += rows[half][k] * b;
    }
    for (int half = 0; half < 2; ++half)
      add_to(call.sums, pair / 2 * 4 + half * 2 + pair % 2, products[half], call.accumulate, dtype);
  }
}

void Simulator::wgmma(const WgmmaCall& call) {
  const unsigned* a = call.a_registers;
  thread().products.emplace_back(
      [this, call, words = gather(a ? LaneWords{a[0], a[1], a[2], a[3]} : LaneWords{})] {
        multiply(call, words);
      });
}

void Simulator::wgmma_commit() {
  thread().product_groups.push_back(std::exchange(thread().products, {}));
}

void Simulator::wgmma_wait(int pending) {
  for (auto& groups = thread().product_groups; tj::count_of(groups) > pending; groups.pop_front())
    for (const auto& product : groups.front()) product();
  gather({});
}

} // namespace simulated
