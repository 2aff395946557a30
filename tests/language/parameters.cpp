// Lists of tensors, optional tensors and float constants.
#include "support/testing.h"

namespace {

using namespace test;
using tj::TensorList;
using tj::Views;

TEST_CASE("a list's tensors are picked at run time") {
  const tj::Kernel scale("scale", [](Views from, Views to) {
    const View x = from[tj::bid(0) - 1];
    for (const Tile i : tj::range(tj::num_tiles(x, 0, 256)))
      tj::store(to[tj::bid(0) - 1], {i},
                tj::load(x, {i}, {256}) * tj::astype(from.size(), x.dtype()));
  });
  for (const bool is_aligned : {true, false}) {
    std::vector<Tensor> from, to;
    for (const int64_t size : {512, 0, 8, 1000}) {
      from.push_back(is_aligned ? random({size}) : random({size + 2}).slice(0, 1, size + 2));
      to.push_back(poisoned(from.back().shape()));
    }
    if (!is_aligned) from[2] = from[2].slice(0, 8, -1, -1);
    // The first block and the last are outside the list.
    tj::Call(scale, {6}, TensorList(from), TensorList(to)).launch(stream());
    for (size_t i = 0; i < from.size(); ++i) {
      const Numbers x = numbers(from[i]);
      CHECK_VALUES(to[i], generate(from[i].size(), [&](int64_t j) { return 4 * x[j]; }));
    }
    const tj::Report report = scale.compile("sm_90a", TensorList(from), TensorList(to)).report();
    CHECK(report.accesses[0].vector_bytes > (is_aligned ? 4 : 0));
  }
}

TEST_CASE("grouped products take their matrices from lists") {
  std::vector<Tensor> a, b, out;
  for (const int64_t k : {32, 104, 8}) {
    a.push_back(random({k / 2, k}, tj::i8, -3, 3));
    b.push_back(random({k, 40}, tj::i8, -3, 3));
    out.push_back(poisoned({k / 2, 40}, tj::i32));
  }
  run(
      {3},
      [](Views as, Views bs, Views outs) {
        const View a = as[tj::bid(0)], b = bs[tj::bid(0)];
        Tile sum = tj::zeros({64, 64}, tj::i32);
        for (const Tile k : tj::range(tj::num_tiles(a, 1, 32)))
          sum = tj::mma(tj::load(a, {0, k}, {64, 32}), tj::load(b, {k, 0}, {32, 64}), sum);
        tj::store(outs[tj::bid(0)], {0, 0}, sum);
      },
      TensorList(a), TensorList(b), TensorList(out));
  for (size_t g = 0; g < a.size(); ++g) {
    const Numbers x = numbers(a[g]), y = numbers(b[g]);
    const int64_t depth = a[g].shape(1);
    CHECK_VALUES(out[g], generate(out[g].size(), [&](int64_t i) {
                   double sum = 0;
                   for (int64_t k = 0; k < depth; ++k)
                     sum += x[i / 40 * depth + k] * y[k * 40 + i % 40];
                   return sum;
                 }));
  }
}

TEST_CASE("a tensor that is also in a list is read after it is written") {
  const Tensor x = poisoned({512}), out = poisoned({512});
  run(
      {1},
      [](Views list, View x, View out) {
        tj::store(list[1], {0}, tj::arange(512, tj::f32));
        tj::store(out, {0}, tj::gather(x, {511 - tj::arange(512)}));
      },
      TensorList({poisoned({4}), x}), x, out);
  CHECK_VALUES(out, generate(512, [](int64_t i) { return 511 - i; }));
}

TEST_CASE("optional tensors and float constants make variants") {
  const tj::Kernel affine("affine", [](View x, std::optional<View> bias, float scale, View out) {
    const Tile y = tj::load(x, {0}, {2}) * scale;
    tj::store(out, {0}, bias ? y + tj::load(*bias, {0}, {2}) : y);
  });
  const Tensor x = tensor({1, 2}), out = poisoned({2});
  affine.launch(stream(), {1}, x, std::nullopt, 0.5, out);
  CHECK_VALUES(out, {0.5, 1});
  affine.launch(stream(), {1}, x, x, 0.25f, out);
  CHECK_VALUES(out, {1.25, 2.5});
  tj::Call(affine, {1}, x, std::optional(tensor({10, 20})), 3, out).launch(stream());
  CHECK_VALUES(out, {13, 26});
  tj::Call(affine, {1}, x, std::optional<Tensor>(), -1, out).launch(stream());
  CHECK_VALUES(out, {-1, -2});
}

TEST_CASE("an argument of the wrong kind is refused") {
  const Tensor x = tensor({1, 2});
  const auto refusal = [](auto body, const auto& argument) {
    return error_of([&] { run({1}, body, argument); });
  };
  CHECK_CONTAINS(refusal([](Views) {}, x), "must be a TensorList, not a tensor");
  CHECK_CONTAINS(refusal([](View) {}, TensorList({x})), "must be a tensor, not a TensorList");
  CHECK_CONTAINS(refusal([](View) {}, std::nullopt), "must be a tensor, not an absent tensor");
  CHECK_CONTAINS(refusal([](float) {}, std::nullopt), "must be a number, not an absent tensor");
  CHECK_CONTAINS(refusal([](std::optional<View>) {}, 0), "must be a tensor, not a number");
  check_error("at least one tensor", [] { TensorList(std::vector<Tensor>{}); });
  check_error("number 1 is i32 of rank 1", [&] { TensorList({x, tensor({1}, tj::i32)}); });
}

} // namespace
