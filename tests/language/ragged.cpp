// Products of uneven length: trips that a causal mask hides, and trip counts that differ by block.
#include "support/references.h"
#include "tilejit/call.h"

#include <cmath>
#include <numeric>

namespace {

using namespace test;

struct CausalForm {
  int rows = 32, keys = 32;
  bool is_bounded = false; ///< whether the loop ends at the diagonal
  double hidden = -INFINITY;
};

tj::Call causal_call(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                     CausalForm form, tj::KernelOptions options = {}) {
  const tj::Kernel kernel(
      "causal",
      [form](View q, View k, View v, View out, int d) {
        const auto [tm, tn, is_bounded, hidden] = form;
        const Tile i = tj::bid(0), h = tj::bid(1), query = tj::load(q, {h, i, 0}, {tm, d}),
                   row = i * tm + tj::expand_dims(tj::arange(tm), 1);
        Tile top = tj::full({tm, 1}, -INFINITY, tj::f32), total = tj::zeros({tm, 1}, tj::f32),
             acc = tj::zeros({tm, d}, tj::f32);
        for (const Tile j :
             tj::range(is_bounded ? tj::cdiv((i + 1) * tm, tn) : tj::num_tiles(k, 1, tn))) {
          const Tile s =
              tj::where(j * tn + tj::arange(tn) <= row,
                        tj::mma(query, tj::transpose(tj::load(k, {h, j, 0}, {tn, d}))), hidden);
          const Tile next = tj::maximum(top, tj::max(s, 1, keep)), p = tj::exp(s - next),
                     decay = tj::exp(top - next);
          total = total * decay + tj::sum(p, 1, keep);
          acc = tj::mma(tj::astype(p, v.dtype()), tj::load(v, {h, j, 0}, {tn, d}), acc * decay);
          top = next;
        }
        tj::store(out, {h, i, 0}, tj::astype(acc / total, out.dtype()));
      },
      options);
  return {kernel, {tj::cdiv(q.shape(1), form.rows), q.shape(0)}, q, k, v, out, q.shape(2)};
}

/// Of the last head. Only the values that a row can see count.
Numbers causal_reference(const Tensor& q, const Tensor& k, const Tensor& v) {
  const int64_t n = q.shape(1), d = q.shape(2), head = q.shape(0) - 1;
  const Numbers scores = product(q.select(0, head), k.select(0, head).permute({1, 0})),
                values = numbers(v.select(0, head));
  return generate(n * d, [&](int64_t at) {
    double sum = 0, total = 0;
    for (int64_t j = 0; j <= at / d; ++j) {
      total += std::exp(scores[at / d * n + j]);
      sum += std::exp(scores[at / d * n + j]) * values[j * d + at % d];
    }
    return sum / total;
  });
}

std::string causal_report(CausalForm form, tj::KernelOptions options = {}, int64_t queries = 4096) {
  const auto heads = [](int64_t tokens) {
    return Tensor::empty(tj::Device::cpu(), {16, tokens, 64}, tj::f16);
  };
  return causal_call(heads(queries), heads(4096), heads(4096), heads(queries), form, options)
      .compile("sm_90a")
      .report()
      .text();
}

/// Enough for more than one wave.
int64_t causal_heads() { return device().is_gpu() ? 40 : 1; }

TEST_CASE("trips that a mask hides whole are left out, and the report says why not") {
  for (const bool fast_math : {false, true}) {
    const std::string report = causal_report({128, 128}, {.fast_math = fast_math});
    CHECK_CONTAINS(report, "leaves out the trips");
    CHECK_CONTAINS(report, "scan_for_infinities");
    CHECK_CONTAINS(report, "long and short ones in turn");
    CHECK(!contains(report, "multicast"));
  }
  CHECK(!contains(causal_report({128, 128, true}), "hides whole"));
  CHECK_CONTAINS(causal_report({.hidden = -1e4}), "since they may change the result");
  // The scan would cost more than it saves.
  CHECK_CONTAINS(causal_report({}, {}, 256), "an infinity from the load at");
}

TEST_CASE("an infinity on a hidden trip counts, on a stream and in a graph") {
  const tj::Shape shape = {causal_heads(), 520, 16};
  const Tensor q = random(shape, tj::f16), k = random(shape, tj::f16), v = random(shape, tj::f16),
               out = poisoned(shape), last = out.select(0, shape[0] - 1);
  const tj::Call call = causal_call(q, k, v, out, {});
  const tj::Graph graph = call.capture(device());
  const Numbers expected = causal_reference(q, k, v);
  for (const bool is_spoilt : {false, true, false}) {
    const double value = is_spoilt ? INFINITY : numbers(v)[0];
    v.select(0, shape[0] - 1)
        .select(0, 519)
        .slice(0, 3, 4)
        .copy_from(tensor({value}, tj::f16), stream());
    for (const bool replays : {false, true}) {
      out.copy_from(poisoned(shape), stream());
      replays ? graph.launch(stream()) : call.launch(stream());
      // In the last row, which sees the changed value, the reference no longer holds.
      CHECK_VALUES(
          last.slice(0, 0, 519),
          generate(519 * 16,
                   [&](int64_t at) { return is_spoilt && at % 16 == 3 ? NAN : expected[at]; }),
          4e-3);
    }
  }
}

TEST_CASE("blocks that differ in their trips are packed, and each row makes its own") {
  const std::string report = causal_report({16, 16, true});
  CHECK_CONTAINS(report, "along grid axis 0, not 16");
  CHECK_CONTAINS(report, "uses wgmma");
  CHECK_CONTAINS(report, "long and short ones in turn");

  const tj::Shape shape = {causal_heads(), 200, 16};
  const Tensor q = random(shape, tj::f16), k = random(shape, tj::f16), v = random(shape, tj::f16),
               out = poisoned(shape);
  // The blocks above this one never load it.
  v.select(0, shape[0] - 1).select(0, 176).copy_from(poisoned({16}, tj::f16), stream());
  causal_call(q, k, v, out, {16, 16, true}).launch(stream());
  CHECK_VALUES(out.select(0, shape[0] - 1), causal_reference(q, k, v), 4e-3);
}

TEST_CASE("three warpgroups take turns, in loops of any trips") {
  // The tile does not fit the shared memory of sm_75.
  if (const char* sm = std::getenv("TILEJIT_AS_SM"); sm && std::string_view(sm) == "75") return;
  const tj::Shape shape = {1, 600, 128};
  const Tensor q = random(shape, tj::f16, -0.3, 0.3), k = random(shape, tj::f16),
               v = random(shape, tj::f16), out = poisoned(shape);
  const tj::Call call = causal_call(q, k, v, out, {192, 64, true}, {.keeps_tile = true});
  const tj::Report report = call.compile("sm_90a").report();
  CHECK(report.threads == 4 * 128);
  CHECK_CONTAINS(report.text(), "warpgroups take turns");
  call.launch(stream());
  CHECK_VALUES(out, causal_reference(q, k, v), 4e-3);
}

TEST_CASE("a triangular product gets a new tile along both sides") {
  const tj::Kernel kernel("triangular", [](View a, View b, View c) {
    const Tile i = tj::bid(0), j = tj::bid(1);
    Tile acc = tj::zeros({32, 32}, tj::f32);
    for (const Tile k : tj::range(i + 1))
      acc = tj::mma(tj::load(a, {i, k}, {32, 32}), tj::load(b, {k, j}, {32, 32}), acc);
    tj::store(c, {i, j}, acc);
  });
  const auto square = [](tj::DType dtype) {
    return Tensor::empty(tj::Device::cpu(), {4096, 4096}, dtype);
  };
  const tj::Report report =
      tj::Call(kernel, {128, 128}, square(tj::f16), square(tj::f16), square(tj::f32))
          .compile("sm_90a")
          .report();
  CHECK_CONTAINS(report.text(), "along grid axis 0, not 32");
  CHECK_CONTAINS(report.text(), "along grid axis 1, not 32");
  CHECK(report.local_bytes == 0);

  const Tensor a = matrix(200, 200, tj::f16), b = matrix(200, 72, tj::f16), c = poisoned({200, 72});
  kernel.launch(stream(), {7, 3}, a, b, c);
  const Numbers whole = numbers(a), lower = generate(200 * 200, [&](int64_t at) {
                                      return at % 200 / 32 <= at / 200 / 32 ? whole[at] : 0;
                                    });
  CHECK_VALUES(c, product(tensor(lower, {200, 200}), b), 1e-3);
}

/// xᵀ·x over each run of rows. The last trip of a run may find none.
void check_runs(const Tensor& x, const Numbers& starts) {
  static const tj::Kernel kernel("runs",
                                 [](View x, View starts, View out) {
                                   const View run = x.slice(0, tj::load(starts, {tj::bid(0)}, {}),
                                                            tj::load(starts, {tj::bid(0) + 1}, {}));
                                   Tile acc = tj::zeros({64, 64}, tj::f32);
                                   for (const Tile k : tj::range(run.shape(0) / 64 + 1)) {
                                     const Tile rows = tj::load(run, {k, 0}, {64, 64});
                                     acc = tj::mma(tj::transpose(rows), rows, acc);
                                   }
                                   tj::store(out, {tj::bid(0), 0}, tj::sum(acc, 0));
                                 },
                                 {.keeps_tile = true});
  const int64_t runs = std::ssize(starts) - 1;
  const Tensor out = poisoned({runs, 64});
  const tj::Call call(kernel, {runs}, x, tensor(starts, tj::i32), out);
  call.launch(stream());
  const Numbers values = numbers(x);
  Numbers expected(runs * 64);
  for (int64_t run = 0; run < runs; ++run)
    for (auto row = static_cast<int64_t>(starts[run]); row < starts[run + 1]; ++row) {
      const double sum = std::reduce(&values[row * 64], &values[row * 64] + 64);
      for (int j = 0; j < 64; ++j) expected[run * 64 + j] += sum * values[row * 64 + j];
    }
  CHECK_VALUES(out, expected, 1e-3);
  const std::string report = call.compile("sm_90a").report().text();
  CHECK(contains(report, "later blocks take ever fewer") == (runs > 500));
  CHECK_CONTAINS(report, "TMA");
}

TEST_CASE("tiles whose lengths are in memory are dealt to waves of blocks, each once") {
  for (const int runs : device().is_gpu() ? std::vector{5, 1501, 20001} : std::vector{5, 523}) {
    Numbers starts = {0};
    for (int run = 0; run < runs; ++run)
      starts.push_back(starts.back() + (run % 8 ? run % 3 : run % 67));
    check_runs(matrix(static_cast<int64_t>(starts.back()), 64, tj::f16), starts);
  }
}

TEST_CASE("an empty slice reads nothing before its tensor, however far apart the rows") {
  const Tensor x = Tensor::empty(device(), {2, 1 << 22}, tj::f16).slice(1, 0, 64);
  x.copy_from(matrix(2, 64, tj::f16), stream());
  check_runs(x, {0, 0, 1, 1, 2, 2});
}

} // namespace
