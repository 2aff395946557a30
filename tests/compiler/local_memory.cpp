// The kernels for serving and training, at a real model's sizes, on every kind of GPU.
#include "support/testing.h"
#include "tilejit/transformer.h"

namespace {

using namespace test;
namespace kernels = tj::kernels;

TEST_CASE("no kernel for transformers uses local memory") {
  const auto norm_backward = [](int64_t width) {
    const auto rows = [&] { return blank({256, width}); };
    return kernels::layer_norm_backward(rows(), blank({width}), rows(), rows(), blank({width}),
                                        blank({width}));
  };
  const auto heads = [] { return blank({1, 8, 1024, 128}); };
  const auto pages = [] { return blank({64, 16, 8, 128}); };
  const Tensor logits = blank({32, 151936}), each = blank({32}, tj::f32),
               lengths = blank({32}, tj::i32), table = blank({32, 64}, tj::i32);
  for (const tj::Call& call :
       {kernels::attention_backward(heads(), heads(), heads(), heads(), heads(), heads(), heads(),
                                    heads(), {.lse = blank({1, 8, 1024}, tj::f32)}),
        kernels::paged_decode(blank({32, 32, 128}), {pages(), pages()}, table, lengths,
                              blank({32, 32, 128})),
        kernels::quantized_linear(blank({16, 4096}), blank({4096, 512}, tj::i32), blank({4096, 32}),
                                  blank({16, 4096}), {.packed = tj::Packed::i4, .group = 128}),
        kernels::mixture_of_experts(
            blank({256, 512}),
            {blank({16, 256, 512}), blank({16, 256, 512}), blank({16, 512, 256})}, blank({256, 16}),
            4, blank({256, 512})),
        norm_backward(8192), norm_backward(50000),
        kernels::row_sort(logits, blank(logits.shape()), blank(logits.shape(), tj::i32)),
        kernels::cross_entropy(logits, lengths, each),
        kernels::sample(logits, each, lengths, {.top_p = 0.9F}),
        kernels::row_topk(logits, blank({32, 50}), blank({32, 50}, tj::i32))})
    for (const char* arch : {"sm_75", "sm_80", "sm_90a", "sm_121"})
      for (const tj::CompiledKernel& built : call.compile_all(arch)) {
        const tj::Report report = built.report();
        CHECK_MESSAGE(report.local_bytes == 0, report.text());
      }
}

TEST_CASE("nor do those that fill the registers of sm_90a") {
  const auto tokens = [] { return blank({4096, 32, 128}, tj::bf16); };
  const Tensor starts = blank({11}, tj::i32);
  for (const tj::Call& call :
       {kernels::latent_decode(blank({32, 128, 576}, tj::bf16), blank({64, 64, 576}, tj::bf16),
                               blank({32, 64}, tj::i32), blank({32}, tj::i32),
                               blank({32, 128, 512}, tj::bf16)),
        kernels::attention(tokens(), tokens(), tokens(), tokens(),
                           {.causal = kernels::Causal::top_left, .ragged = {{starts, starts}}})})
    for (const tj::CompiledKernel& built : call.compile_all("sm_90a"))
      CHECK_MESSAGE(built.report().local_bytes == 0, built.report().text());
}

TEST_CASE("nor a gated product, whose accumulators leave no room for a tile of divisors") {
  const tj::Kernel kernel("gated", [](View x, View gate, View up, View out) {
    Tile g = tj::zeros({64, 64}, tj::f32), u = g;
    for (const Tile k : tj::range(tj::num_tiles(x, 1, 64))) {
      const Tile a = tj::load(x, {tj::bid(0), k}, {64, 64});
      g = tj::mma(a, tj::transpose(tj::load(gate, {tj::bid(1), k}, {64, 64})), g);
      u = tj::mma(a, tj::transpose(tj::load(up, {tj::bid(1), k}, {64, 64})), u);
    }
    tj::store(out, {tj::bid(0), tj::bid(1)}, tj::astype(tj::silu(g) * u, out.dtype()));
  });
  const tj::Report report = tj::Call(kernel, {47, 172}, blank({3000, 4096}), blank({11008, 4096}),
                                     blank({11008, 4096}), blank({3000, 11008}))
                                .compile("sm_90a")
                                .report();
  CHECK_CONTAINS(report.text(), "alternate tiles");
  CHECK_MESSAGE(report.local_bytes == 0, report.text());
}

TEST_CASE("a product that is stored an element at a time keeps its registers for the loop") {
  const tj::Call call = kernels::matmul(blank({908, 4928}), blank({10128, 4928}).permute({1, 0}),
                                        blank({908, 10128}, tj::f32), {152, 256, 64});
  CHECK(call.with({.keeps_tile = true}).compile("sm_90a").report().threads <= 384);
}

TEST_CASE("a loop over all pairs of two large tiles keeps them in registers") {
  const tj::Kernel kernel("pairs", [](View points, View out) {
    tj::Tiles own, pull;
    for (int axis = 0; axis < 3; ++axis) {
      own.push_back(tj::expand_dims(tj::load(points, {axis, tj::bid(0)}, {128}), 1));
      pull.push_back(tj::zeros({128}, tj::f32));
    }
    for (const Tile j : tj::range(tj::num_tiles(points, 1, 128))) {
      tj::Tiles d;
      for (int axis = 0; axis < 3; ++axis)
        d.push_back(tj::load(points, {axis, j}, {128}) - own[axis]);
      const Tile weight = tj::rsqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 1);
      for (int axis = 0; axis < 3; ++axis) pull[axis] += tj::sum(d[axis] * weight, 1);
    }
    for (int axis = 0; axis < 3; ++axis) tj::store(out, {axis, tj::bid(0)}, pull[axis]);
  });
  const auto points = [] { return Tensor::empty(tj::Device::cpu(), {3, 65536}, tj::f32); };
  CHECK(tj::Call(kernel, {512}, points(), points()).compile("sm_90a").report().local_bytes == 0);
}

} // namespace
