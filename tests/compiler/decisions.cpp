// Facts decide the code, and the report says how.
#include "support/testing.h"
#include "tilejit/kernels.h"

#include <algorithm>
#include <ctime>

namespace {

using namespace test;
namespace kernels = tj::kernels;

tj::Report report(const kernels::Call& call) { return call.compile("sm_90a").report(); }

TEST_CASE("hints feed the tensor view, and set the width of each access") {
  const Tensor x = blank({65536, 128}), out = blank({65536, 120});
  const tj::CompiledKernel aligned = kernels::copy(x.slice(1, 0, 120), out).compile("sm_90a");
  CHECK_CONTAINS(aligned.ir(), "%0: pointer<f16> = assume_div_by %arg0 divisor=16");
  CHECK_CONTAINS(aligned.ir(), "make_tensor_view %0 shape=[%1, %2]");
  CHECK_CONTAINS(aligned.ptx(), "ld.global.nc.v4.b32");
  CHECK(aligned.report().accesses[0].vector_bytes == 16);
  CHECK(aligned.report().accesses[0].limit == "");

  const tj::CompiledKernel shifted = kernels::copy(x.slice(1, 1, 121), out).compile("sm_90a");
  CHECK_CONTAINS(shifted.ir(), "assume_div_by %arg0 divisor=2");
  CHECK(!contains(shifted.ptx(), "ld.global.nc.v4"));
  CHECK(shifted.report().accesses[0].limit == "the address is only 2-byte aligned");
  CHECK(report(kernels::copy(out, blank({65536, 120})).with({.hints = false}))
            .accesses[0]
            .vector_bytes == 2);
}

TEST_CASE("a 1000 x 1000 f32 matrix and a vector of odd length still get 16 bytes") {
  CHECK(report(kernels::copy(blank({1000, 1000}, tj::f32), blank({1000, 1000}, tj::f32)))
            .accesses[0]
            .vector_bytes == 16);
  CHECK(
      report(kernels::add(blank({9999}), blank({9999}), blank({9999}))).accesses[2].vector_bytes ==
      16);
}

TEST_CASE("long rows of bytes that an odd extent misaligns are still loaded 16 at a time") {
  const auto load_of = [](tj::DType dtype) {
    return report(kernels::row_sum(blank({512, 5001}, dtype), blank({512}))).accesses[0];
  };
  CHECK(load_of(tj::f8e4m3).vector_bytes == 16);
  CHECK_CONTAINS(load_of(tj::f8e4m3).limit, "each vector is cut from two");
  CHECK(load_of(tj::f16).vector_bytes == 2);
}

TEST_CASE("divisibility flows through arithmetic, loops and assumptions") {
  const auto width = [](const std::function<Tile(Tile, Tile)>& offset) {
    const tj::Kernel kernel("walk", [&](View x, View out, tj::Scalar<int> n) {
      Tile carried = 8;
      for (const Tile i : tj::range(n)) {
        tj::store(out, {i}, tj::gather(x, {carried + tj::arange(1024)}));
        carried += offset(i, n);
      }
    });
    return kernel.compile("sm_90a", blank({4096}, tj::f32), blank({4096}, tj::f32), 3)
        .report()
        .accesses[0]
        .vector_bytes;
  };
  CHECK(width([](const Tile& i, const Tile&) { return i * 24; }) == 16);
  CHECK(width([](const Tile& i, const Tile&) { return i * 6; }) == 8);
  CHECK(width([](const Tile&, const Tile& n) { return n; }) == 4);
  CHECK(width([](const Tile&, const Tile& n) { return tj::assume_div_by(n, 2); }) == 8);
}

TEST_CASE("the tile given to a ready product only divides the grid, unless it is to be kept") {
  const auto square = [] { return blank({1024, 1024}, tj::f32); };
  const auto elements = [](const tj::Call& call) {
    const tj::Report found = call.compile("sm_90a").report();
    return found.threads * found.elements_per_thread;
  };
  for (const tj::Call& call :
       {kernels::matmul(square(), square(), square(), {16, 16, 16}),
        kernels::dual_gemm(square(), square(), square(), square(), {16, 16, 16})}) {
    CHECK(elements(call) >= 64 * 64);
    CHECK(elements(call.with({.regroup = false})) < 32 * 32);
  }
}

TEST_CASE("a matmul takes the fastest path that its facts allow") {
  const auto paths = [](int64_t k, const std::string& arch) {
    const tj::Report found =
        kernels::matmul(blank({512, k}), blank({k, 512}), blank({512, 512}), {128, 128, 32})
            .with({.keeps_tile = true})
            .compile(arch)
            .report();
    std::string text = found.decisions[0].substr(found.decisions[0].find("uses"));
    for (const int argument : {0, 1, 2})
      text += ", " + std::ranges::find(found.accesses, argument, &tj::AccessReport::argument)->path;
    return text;
  };
  CHECK(paths(128, "sm_90a") == "uses wgmma, TMA, TMA, TMA");
  CHECK(paths(130, "sm_90a") == "uses wgmma, cp.async, TMA, TMA");
  CHECK(paths(129, "sm_90a") == "uses wgmma, plain, TMA, TMA");
  CHECK(paths(128, "sm_121") == "uses mma.sync, TMA, TMA, plain");
  CHECK(paths(128, "sm_80") == "uses mma.sync, cp.async, cp.async, plain");
  CHECK(paths(128, "sm_75") == "uses mma.sync, plain, plain, plain");
}

TEST_CASE("the report counts sectors, occupancy and conversions") {
  const Tensor x = blank({512, 512}, tj::f32), out = blank({512, 512}, tj::f32);
  const tj::Report column = report(kernels::copy(x, out, {256, 1}).with({.regroup = false}));
  CHECK(column.accesses[0].sectors == 256);
  CHECK(column.accesses[0].bytes_used == 1024);
  CHECK(column.accesses[0].limit == "the tile's contiguous runs are 4 bytes");
  CHECK_CONTAINS(column.text(), "256 sectors for 1024 bytes (12% used)");
  CHECK(column.conversions.empty());
  CHECK(column.blocks_per_sm * column.threads == 2048);
  CHECK(column.limited_by == "threads");
  CHECK(column.registers > 0);

  const tj::Report turned = report(kernels::transpose(x, out, {32, 32}));
  CHECK(turned.conversions.size() == 1);
  CHECK(turned.shared_bytes == 4096);
  CHECK(turned.accesses[1].sectors * 32 == turned.accesses[1].bytes_used);
}

TEST_CASE("regrouping says what it did") {
  const Tensor cube = blank({16, 128, 16, 128});
  const kernels::Call outer =
      kernels::add_4d(cube, blank(cube.shape()), blank(cube.shape()), kernels::TiledAxes::outer);
  CHECK_CONTAINS(report(outer).text(), "packed 1 x 64 x 1 logical blocks");
  CHECK(report(outer).accesses[0].vector_bytes == 16);
  CHECK_CONTAINS(report(kernels::softmax(blank({512, 131072}), blank({512, 131072}))).text(),
                 "in clusters of 8");
  CHECK_CONTAINS(report(kernels::row_sum(blank({16, 1 << 22}), blank({16}))).text(),
                 "trips at a time");
  CHECK_CONTAINS(
      report(kernels::add_by_lanes(blank({512, 500}), blank({512, 500}), blank({512, 500}))).text(),
      "packed 64 trips");
  CHECK_CONTAINS(report(outer.with({.regroup = false})).text(), "regrouping is off");
  const ScopedVariable off("TILEJIT_REGROUP", "off");
  CHECK(report(outer).accesses[0].vector_bytes == 2);
}

TEST_CASE("regrouping says why not") {
  const Tensor x = blank({1 << 20}, tj::i32);
  const auto text = [&](const std::function<void(View, View)>& body) {
    return tj::Kernel("k", body).compile("sm_90a", x, x.slice(0, 1, 1 << 20)).report().text();
  };
  CHECK_CONTAINS(
      text([](View a, View b) { tj::store(b, {tj::bid(0)}, tj::load(a, {tj::bid(0)}, {16384})); }),
      "not split: other parts may write");
  CHECK_CONTAINS(text([](View a, View) {
                   Tile i = 0;
                   tj::while_loop([&] { return i < tj::bid(0); }, [&] { i = 2 * i + 1; });
                   tj::store(a, {tj::bid(0)}, i);
                 }),
                 "not packed: trip counts may differ");
  CHECK_CONTAINS(text([](View a, View) {
                   tj::while_loop([&] { return tj::atomic_add(a, {0}, 0) < tj::bid(0); }, [] {});
                 }),
                 "blocks may wait on each other");
}

TEST_CASE("every library kernel compiles for every GPU, with no spills and no serialised wgmma") {
  for (const char* arch : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_121"}) {
    const ScopedVariable target("TILEJIT_ARCH", arch);
    const auto square = [](tj::DType dtype = tj::f16) { return blank({4096, 4096}, dtype); };
    const auto heads = [] { return blank({1, 4, 4096, 128}); };
    const auto product = [](int64_t m, int64_t n, int64_t k, tj::DType dtype, tj::DType result) {
      return kernels::matmul(blank({m, k}, dtype), blank({n, k}, dtype).permute({1, 0}),
                             blank({m, n}, result));
    };
    const auto small_heads = [](int64_t count) { return blank({1, count, 1000, 64}, tj::bf16); };
    const auto row = [] { return blank({4096}); };
    for (const kernels::Call& call :
         {kernels::add(square(), square(), square()),
          kernels::add_by_lanes(square(), square(), square()),
          kernels::copy(square(), square()),
          kernels::add_4d(blank({16, 128, 16, 128}), blank({16, 128, 16, 128}),
                          blank({16, 128, 16, 128})),
          kernels::transpose(square(), square()),
          kernels::diagonal_scale(square(), row(), square()),
          kernels::row_sum(square(), row()),
          kernels::row_cumsum(square(), square()),
          kernels::softmax(square(), square()),
          kernels::softmax(blank({512, 151936}), blank({512, 151936})),
          kernels::layer_norm(square(), row(), row(), square()),
          kernels::layer_norm(blank({512, 65536}), blank({65536}), blank({65536}),
                              blank({512, 65536})),
          kernels::rms_norm(square(), row(), square()),
          kernels::matmul(square(), square(), square()),
          kernels::matmul(square(tj::f32), square(tj::f32), square(tj::f32)),
          kernels::dual_gemm(square(), square(), square(), square()),
          product(16, 1024, 4096, tj::bf16, tj::bf16),
          product(4095, 4095, 4095, tj::f16, tj::f16),
          product(4096, 4096, 4096, tj::f8e4m3, tj::bf16),
          product(4096, 4096, 4096, tj::i8, tj::i32),
          kernels::attention(heads(), heads(), heads(), heads(), true),
          kernels::attention(small_heads(8), small_heads(2), small_heads(2), small_heads(8))})
      for (const tj::CompiledKernel& built : call.compile_all(arch)) {
        const tj::Report found = built.report();
        INFO(found.text());
        CHECK(built.cubin().starts_with("\177ELF"));
        CHECK((found.local_bytes == 0 && found.warnings.empty() && found.blocks_per_sm > 0));
      }
  }
}

TEST_CASE("our compile time and text grow in proportion to a kernel") {
  const tj::Kernel kernel("chain", [](View x, int operations) {
    Tile value = tj::load(x, {tj::bid(0)}, {128});
    for (int i = 0; i < operations; i += 5) {
      value = value * value - tj::sum(value);
      tj::store(x, {tj::bid(0) + i}, value);
    }
  });
  const auto cost = [&](int operations) {
    const std::clock_t start = std::clock();
    const size_t length =
        kernel.compile("sm_90a", blank({4096}, tj::f32), operations).cuda().size();
    return std::pair(std::clock() - start, length);
  };
  const auto small = cost(1000), large = cost(10'000);
  CHECK(large.first < 30 * small.first); // 100 times if it were quadratic
  CHECK(large.second < 11 * small.second);
}

TEST_CASE("NVRTC's time grows in proportion to a kernel with a product") {
  const ScopedVariable cold("TILEJIT_CACHE_DIR", "off");
  const tj::Kernel kernel("chain", [](View a, View b, View out, int operations) {
    Tile value = tj::mma(tj::load(a, {tj::bid(0), 0}, {64, 64}), tj::load(b, {0, 0}, {64, 16}),
                         tj::zeros({64, 16}, tj::f32));
    for (int i = 0; i < operations; i += 2) value = value * value + i;
    tj::store(out, {tj::bid(0), 0}, value);
  });
  const auto cost = [&](int operations) {
    const tj::CompiledKernel built = kernel.compile("sm_90a", blank({512, 64}), blank({64, 16}),
                                                    blank({512, 16}, tj::f32), operations);
    const std::clock_t start = std::clock();
    built.cubin();
    return std::clock() - start;
  };
  CHECK(cost(10'000) < 20 * cost(1000));
}

TEST_CASE("a long elementwise epilogue leaves wgmma and the accumulator's registers alone") {
  const tj::Kernel kernel("epilogue", [](View a, View b, View out) {
    const Tile i = tj::bid(0), j = tj::bid(1);
    Tile acc = tj::zeros({128, 256}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
      acc = tj::mma(tj::load(a, {i, k}, {128, 64}), tj::load(b, {k, j}, {64, 256}), acc);
    for (int step = 0; step < 500; ++step) acc = acc * acc + step;
    tj::store(out, {i, j}, tj::astype(acc, tj::f16));
  });
  const auto square = [] { return blank({4096, 4096}); };
  const tj::Report found = kernel.compile("sm_90a", square(), square(), square()).report();
  CHECK_CONTAINS(found.text(), "elementwise ops became");
  CHECK((found.spill_bytes == 0 && found.warnings.empty()));
}

TEST_CASE("a 4 x 65536 tile compiles in seconds") {
  const ScopedVariable cold("TILEJIT_CACHE_DIR", "off");
  const tj::Kernel kernel(
      "large",
      [](View x, View out) {
        tj::store(out, {0, 0}, tj::exp(tj::cumsum(tj::load(x, {0, 0}, {4, 65536}), 1)));
      },
      {.regroup = false});
  const std::clock_t start = std::clock();
  CHECK(!kernel.compile("sm_90a", blank({4, 65536}), blank({4, 65536})).cubin().empty());
  CHECK(std::clock() - start < 10 * CLOCKS_PER_SEC);
}

} // namespace
