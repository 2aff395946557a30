// The layout algebra against brute force.
#include "layout/mma_layout.h"
#include "layout/shared_layout.h"
#include "support/testing.h"

#include <map>
#include <random>
#include <set>

namespace {

using namespace tj::codegen;

std::mt19937 engine;

int below(int n) { return static_cast<int>(engine() % n); }

LinearMap random_map(int inputs, int outputs) {
  LinearMap map;
  for (int i = 0; i < inputs; ++i) map.images.push_back(engine() & low_bits(outputs));
  return map;
}

Layout random_layout(int bits, int thread_bits) {
  LinearMap order = LinearMap::identity(bits);
  std::shuffle(order.images.begin(), order.images.end(), engine);
  return blocked_layout(order.images, below(4), thread_bits, engine());
}

/// Whether the owners hold each element exactly once.
bool covers_once(const Layout& layout, int bits) {
  std::vector<int> holders(bit(bits));
  for (uint32_t thread = 0; thread < bit(layout.threads.bits()); ++thread)
    for (int r = 0; r < layout.size() && !(thread & layout.copies()); ++r)
      ++holders.at(layout.threads(thread) ^ layout.registers(r));
  return llvm::all_of(holders, [](int count) { return count == 1; });
}

/// The most distinct words that one pass of a vector access asks of one bank.
size_t bank_conflicts(const Layout& layout, const LinearMap& offsets, int element_bytes) {
  const SharedCopy copy = SharedCopy::choose(ordered_for(layout, offsets, element_bytes), offsets,
                                             element_bytes, false, layout.registers.bits());
  std::map<uint32_t, std::set<uint32_t>> words;
  size_t worst = 0;
  for (int lane = 0; lane < std::min(32, 128 / (copy.elements * element_bytes)); ++lane) {
    std::set<uint32_t>& bank = words[copy.threads(lane) / 4 % 32];
    bank.insert(copy.threads(lane) / 4);
    worst = std::max(worst, bank.size());
  }
  return worst;
}

TEST_CASE("maps are linear, and compose") {
  for (int trial = 0; trial < 200; ++trial) {
    const LinearMap f = random_map(6, 7), g = random_map(7, 5);
    const uint32_t x = below(64), y = below(64);
    CHECK(f(x ^ y) == (f(x) ^ f(y)));
    CHECK(f.then(g)(x) == g(f(x)));
  }
}

TEST_CASE("solve and inverse find exactly what exists") {
  for (int trial = 0; trial < 200; ++trial) {
    const LinearMap f = random_map(5, 5);
    std::set<uint32_t> image;
    for (uint32_t x = 0; x < 32; ++x) image.insert(f(x));
    for (uint32_t y = 0; y < 32; ++y) {
      const std::optional<uint32_t> x = f.solve(y);
      REQUIRE(x.has_value() == image.contains(y));
      REQUIRE((!x || f(*x) == y));
    }
    const std::optional<LinearMap> inverse = f.inverse();
    CHECK(inverse.has_value() == (image.size() == 32));
    CHECK((!inverse || f.then(*inverse).is_identity()));
  }
}

TEST_CASE("blocked layouts, and their reductions, hold each element once") {
  for (int trial = 0; trial < 200; ++trial) {
    const int bits = below(12);
    const Layout layout = random_layout(bits, 5 + below(4));
    const uint32_t reduced = engine() & low_bits(bits);
    CHECK(covers_once(layout, bits));
    CHECK(covers_once(layout.through(LinearMap::dropping(bits, reduced)),
                      bits - std::popcount(reduced)));
  }
}

TEST_CASE("a register map exists exactly when no element changes thread") {
  for (int trial = 0; trial < 200; ++trial) {
    const Layout from = random_layout(8, 5);
    Layout to = trial % 2 ? random_layout(8, 5) : from;
    std::shuffle(to.registers.images.begin(), to.registers.images.end(), engine);
    const std::optional<LinearMap> map = register_map(from, to);
    REQUIRE(map.has_value() == (from.threads == to.threads));
    for (int r = 0; map && r < to.size(); ++r) CHECK(from.registers((*map)(r)) == to.registers(r));
  }
}

TEST_CASE("an exchange gives each element a place of its own") {
  for (int trial = 0; trial < 200; ++trial) {
    const int bits = 1 + below(12), element_bytes = 1 << below(4);
    const LinearMap offsets =
        exchange_layout(random_layout(bits, 7), random_layout(bits, 7), element_bytes, 4096);
    std::set<uint32_t> places;
    for (uint32_t i = 0; i < bit(bits); ++i) places.insert(offsets(i) / element_bytes);
    CHECK(places.size() == bit(bits));
    CHECK(*places.rbegin() == low_bits(bits));
  }
}

TEST_CASE("a transpose has no bank conflicts") {
  for (const int element_bytes : {2, 4, 8}) {
    LinearMap order = LinearMap::identity(12);
    const int vector_bits = tj::log2_of(16 / element_bytes);
    const Layout by_rows = blocked_layout(order.images, vector_bits, 8);
    std::rotate(order.images.begin(), order.images.begin() + 6, order.images.end());
    const Layout by_columns = blocked_layout(order.images, vector_bits, 8);
    const LinearMap offsets = exchange_layout(by_rows, by_columns, element_bytes, 1 << 15);
    CHECK(bank_conflicts(by_rows, offsets, element_bytes) == 1);
    CHECK(bank_conflicts(by_columns, offsets, element_bytes) == 1);
  }
}

TEST_CASE("the 128-byte swizzle XORs chunks with the row") {
  const MatrixBits bits(Type{tj::f16, {16, 128}});
  const LinearMap offsets = SharedLayout::swizzled(bits.columns, bits.rows, 11, 2).offsets();
  for (uint32_t row = 0; row < 16; ++row)
    for (uint32_t column = 0; column < 128; ++column)
      REQUIRE(offsets(row * 128 + column) ==
              column / 64 * 2048 + row * 128 + (column % 64 / 8 ^ row % 8) * 16 + column % 8 * 2);
}

TEST_CASE("every engine's layouts hold each element once") {
  for (const Engine kind : {Engine::fma, Engine::mma_sync, Engine::wgmma})
    for (int trial = 0; trial < 30; ++trial) {
      const bool exchanged = kind != Engine::fma && below(2);
      int64_t m = kind == Engine::wgmma ? 64 << below(2) : 1 << below(8),
              n = kind == Engine::wgmma ? 8 << below(5) : 1 << below(8);
      if (exchanged) std::swap(m, n);
      const int64_t k = 32 << below(2);
      const tj::DType dtype = std::array{tj::i8, tj::f16, tj::tf32}[below(3)];
      Value a{{dtype, {m, k}}}, b{{dtype, {k, n}}}, sums{{tj::f32, {m, n}}};
      const ProductShape shape(Op{Opcode::mma, {}, {&a, &b}, {&sums}}, exchanged);
      const MmaLayouts layouts =
          kind == Engine::fma ? fma_layouts(shape, 7 + below(2), below(2), below(2))
                              : tensor_core_layouts(shape, kind, 7 + below(2), 256, below(2));
      CHECK(covers_once(layouts.accumulator.distinct(), sums.type.bits()));
      CHECK(covers_once(layouts.left.distinct(), (exchanged ? b : a).type.bits()));
      CHECK(covers_once(layouts.right.distinct(), (exchanged ? a : b).type.bits()));
    }
}

} // namespace
