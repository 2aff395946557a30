// Each mistake is reported with the line that made it.
#include "support/testing.h"

#include <ctime>
#include <thread>

// The mistakes are written as statements.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-result"
#pragma GCC diagnostic ignored "-Wunused-value"

namespace {

using namespace test;

void trace(const std::function<void(View)>& body, tj::DType dtype = tj::f16) {
  tj::Kernel("mistake", body).compile("sm_90a", Tensor::empty(tj::Device::cpu(), {8, 8}, dtype));
}

Tile halves(const tj::Shape& shape) { return tj::zeros(shape, tj::f16); }

#define CHECK_TRACE_ERROR(words, ...)                                                              \
  check_error(words, [] { trace([]([[maybe_unused]] const View& x) { __VA_ARGS__; }); })

TEST_CASE("types") {
  CHECK_TRACE_ERROR("f16 and bf16 have no common type; convert one with astype",
                    halves({2}) + tj::ones({2}, tj::bf16));
  CHECK_TRACE_ERROR("i32 and u32 have no common type", tj::arange(2) - tj::arange(2, tj::u32));
  CHECK_TRACE_ERROR("f32 does not widen to that; convert it with astype",
                    tj::store(x, {0, 0}, tj::ones({2, 2}, tj::f32)));
  CHECK_TRACE_ERROR("u8 cannot hold 300", tj::arange(2, tj::u8) + 300);
  CHECK_TRACE_ERROR("bit operations take integers, not f16", halves({2}) & 1);
  CHECK_TRACE_ERROR("a condition must be bool, not i32", tj::where(tj::bid(0), 1, 2));
  CHECK_TRACE_ERROR("a multiple of 4 elements", tj::bitcast(halves({2}), tj::i64));
  CHECK_TRACE_ERROR("a change of size needs an axis", tj::bitcast(1.0, tj::u8));
  CHECK_TRACE_ERROR("both must be numbers", tj::bitcast(tj::arange(4), tj::bool_));
  CHECK_TRACE_ERROR("does not round", tj::astype(tj::bid(0), tj::i8, {tj::Rounding::up}));
  CHECK_TRACE_ERROR("unpack takes integers", tj::unpack(halves({2}), tj::Packed::i4, tj::f16));
  CHECK_TRACE_ERROR("u8 cannot hold the numbers", tj::unpack(tj::bid(0), tj::Packed::i4, tj::u8));
  CHECK_TRACE_ERROR("popcount takes integers", tj::popcount(halves({2})));
  CHECK_TRACE_ERROR("umulhi takes integers", tj::umulhi(tj::bid(0), 0.5));
  CHECK_TRACE_ERROR("the lower bound first", tj::clamp(halves({2}), 1, -1));
  CHECK_TRACE_ERROR("an index must be an integer, not f32", tj::load(x, {0.5, 0}, {2, 2}));
  CHECK_TRACE_ERROR("exp has no directed rounding", tj::exp(1.0, {.rounding = tj::Rounding::up}));
  CHECK_TRACE_ERROR("add has no approximate form", tj::add(1.0, 2.0, {.approx = true}));
  CHECK_TRACE_ERROR("take no dtype", tj::argmax(halves({2}), 0, {.dtype = tj::i64}));
  CHECK_TRACE_ERROR("a condition must be bool, not i32", !tj::bid(0) || true);
  CHECK_TRACE_ERROR("atomic_xor does not take f16", tj::atomic_xor(x, {0, 0}, 1));
  CHECK_TRACE_ERROR("accumulates in f32, not i32",
                    tj::mma(halves({2, 2}), halves({2, 2}), tj::zeros({2, 2}, tj::i32)));
}

TEST_CASE("padding that the type cannot hold") {
  for (const tj::DType dtype : {tj::f8e4m3, tj::i32}) {
    const std::string words = fmt::format("{} cannot hold -inf", tj::name_of(dtype));
    check_error(words, [&] {
      trace([](const View& x) { tj::load(x, {0, 0}, {2, 2}, {.padding = -INFINITY}); }, dtype);
    });
  }
}

TEST_CASE("shapes") {
  CHECK_TRACE_ERROR("must be positive, but the shape is [0, 4]", tj::load(x, {0, 0}, {0, 4}));
  CHECK_TRACE_ERROR("the tensor has rank 2, but 1 indices are given", tj::load(x, {0}, {4, 4}));
  CHECK_TRACE_ERROR("the tensor has rank 2, but the tile has shape [2, 2, 2]",
                    tj::store(x, {0, 0}, halves({2, 2, 2})));
  CHECK_TRACE_ERROR("could mean [4, 1] or [1, 4]", tj::store(x, {0, 0}, halves({1, 4, 1})));
  CHECK_TRACE_ERROR("indices of the tile's rank", tj::take_along(halves({2, 4}), tj::arange(4), 1));
  CHECK_TRACE_ERROR("axis 2 is out of range", tj::flip(halves({2, 4}), 2));
  CHECK_TRACE_ERROR("axis 3 is out of range", tj::expand_dims(halves({2, 4}), 3));
  CHECK_TRACE_ERROR("counter must be an integer", tj::random_bits4(1, halves({4})));
  CHECK_TRACE_ERROR("not [4] by [4, 4]", tj::mma(halves({4}), halves({4, 4})));
  CHECK_TRACE_ERROR("do not broadcast", tj::copysign(halves({2}), halves({4})));
  CHECK_TRACE_ERROR("shapes [2, 4] and [8] do not broadcast", halves({2, 4}) * halves({8}));
  CHECK_TRACE_ERROR("cannot reshape tile<2x4xf16> to [16]", tj::reshape(halves({2, 4}), {16}));
  CHECK_TRACE_ERROR("axis 2 is out of range for rank 2", tj::sum(halves({2, 4}), 2));
  CHECK_TRACE_ERROR("axis -1 is named twice", tj::sum(halves({2, 4}), {1, -1}));
  CHECK_TRACE_ERROR("[0, 0] is not a permutation of 2 axes", tj::permute(halves({2, 4}), {0, 0}));
  CHECK_TRACE_ERROR("not [2, 4] by [2, 4]",
                    tj::mma(halves({2, 4}), halves({2, 4}), halves({2, 4})));
  CHECK_TRACE_ERROR("index 2 is out of range: axis 0 has 2 parts",
                    tj::extract(halves({4}), {2}, {2}));
  CHECK_TRACE_ERROR("an index must be a scalar", tj::load(x, {tj::arange(2), 0}, {2, 2}));
  CHECK_TRACE_ERROR("the grid has axes 0, 1 and 2, not 3", tj::bid(3));
  CHECK_TRACE_ERROR("the format has 2 places for 1 values", tj::print("{} {}", {1}));
}

TEST_CASE("limits are refused at once") {
  CHECK_TRACE_ERROR("beyond the limit of 262144 elements", tj::zeros({1024, 1024}, tj::f32));
  CHECK_TRACE_ERROR("beyond the limit of 262144 elements", halves({1024, 1}) + halves({1024}));
  CHECK_TRACE_ERROR("a tile has at most 8 axes", tj::zeros(tj::Shape(9, 1), tj::f32));
  CHECK_TRACE_ERROR("more than 100000 operations", for (Tile i = 0;;) i = i + i);
  static std::function<void()> nest;
  CHECK_TRACE_ERROR("nest more than 32 deep", (nest = [] { tj::if_then(true, nest); })());
  CHECK_TRACE_ERROR(
      "bytes of shared memory",
      tj::print("{}", {tj::mma(halves({64, 4096}), halves({4096, 64}), halves({64, 64}))}));
}

TEST_CASE("tracing") {
  const ScopedVariable quiet("TILEJIT_NOTICES", "region=off");
  CHECK_TRACE_ERROR("a native break", for (const Tile i : tj::range(4)) if (i.rank() == 0) break);
  CHECK_TRACE_ERROR("changes from i32 to f32 in the loop", Tile s = 0;
                    for (const Tile i
                         : tj::range(4)) s = s + i * 0.5);
  CHECK_TRACE_ERROR("is assigned only inside a loop", Tile s; for (const Tile i
                                                                   : tj::range(4)) s = i;
                    s + 1);
  CHECK_TRACE_ERROR("on only one side of a branch", Tile s; tj::if_then(true, [&] { s = 1; });
                    s + 1);
  CHECK_TRACE_ERROR("outside the loop or branch", tj::Tiles v; for (const Tile i
                                                                    : tj::range(4)) v.push_back(i);
                    v[0] + 1);
  CHECK_TRACE_ERROR("destroyed inside it", tj::Tiles v = {0};
                    for (const Tile i
                         : tj::range(4)) v = tj::Tiles{v[0] + i, i});
  CHECK_TRACE_ERROR("a view declared outside", View v = x;
                    for (const Tile i
                         : tj::range(4)) v = v.slice(0, i, 8));
  CHECK_TRACE_ERROR("no tj::range or tj::while_loop to leave", tj::break_if(true));
  CHECK_TRACE_ERROR("at most 32 exits", for (;;) tj::return_if(tj::bid(0) > 0));
  CHECK_TRACE_ERROR("has no value yet", Tile() + 1);
  CHECK_TRACE_ERROR("the step of a range cannot be 0", tj::range(0, 4, 0));
  CHECK_TRACE_ERROR("must be a scalar, not tile<4xbool>", tj::if_then(tj::arange(4) > 1, [] {}));
  CHECK_TRACE_ERROR("only use elementwise",
                    tj::reduce(tj::arange(4), 0, [](Tile a, Tile) { return a + tj::bid(0); }));
}

TEST_CASE("a tile belongs to its kernel") {
  static Tile kept;
  trace([](const View&) { kept = tj::arange(4); });
  CHECK_TRACE_ERROR("belongs to another kernel", kept + 1);
  check_error("only be used inside a kernel's body", [] { kept + 1; });
}

TEST_CASE("launch arguments") {
  const tj::Kernel kernel("k", [](View, tj::Scalar<int32_t>, int) {});
  const Tensor x = random({4});
  check_error("takes 3 arguments, but 2 are given", [&] { kernel.launch(stream(), {1}, x, 1); });
  check_error("argument 0 of kernel \"k\" must be a tensor",
              [&] { kernel.launch(stream(), {1}, 1, 1, 1); });
  check_error("argument 1 of kernel \"k\" must be a number, not a tensor",
              [&] { kernel.launch(stream(), {1}, x, x, 1); });
  check_error("is 1099511627776, which is out of range for i32",
              [&] { kernel.launch(stream(), {1}, x, 1L << 40, 1); });
  check_error("must be an integer, not the float 2.5",
              [&] { kernel.launch(stream(), {1}, x, 1, 2.5); });
  check_error("has a negative size", [&] { kernel.launch(stream(), {2, -1}, x, 1, 1); });
  check_error("\"ampere\" is not a target", [&] { kernel.compile("ampere", x, 1, 1); });
  check_error("sm_70 is too old", [&] { kernel.compile("sm_70", x, 1, 1); });
  check_error("warps must be a power of two", [&] { kernel.with({.warps = 3}); });
}

TEST_CASE("an assumption about a parameter is checked at each launch") {
  const int line = __LINE__ + 1;
  const tj::Kernel kernel("k", [](tj::Scalar<int> n) { tj::assume_div_by(n, 12); });
  kernel.launch(stream(), {1}, 24);
  CHECK_CONTAINS(error_of([&] { kernel.launch(stream(), {1}, 18); }),
                 fmt::format("errors.cpp:{}: assume_div_by is false: arg0 is 18", line));
}

TEST_CASE("the interpreter reports what a GPU would pass over") {
  check_error("assume_div_by is false: 6 is not a multiple of 4",
              [] { run({4}, [] { tj::assume_div_by(tj::bid(0) * 6, 4); }); });
  check_error("integer division by zero", [] { run({4}, [] { 7 % (tj::bid(0) - 2); }); });
  check_error("too far (in block [3, 0, 0])",
              [] { run({4}, [] { tj::assert_(tj::arange(2) + tj::bid(0) < 4, "too far"); }); });
}

TEST_CASE("the interpreter finds races between blocks, on request") {
  const Tensor x = random({64}), flag = Tensor::zeros(device(), {1}, tj::i32);
  const auto check = [&](const std::function<void(View, View)>& body) {
    tj::Kernel("k", body, {.check_races = true}).launch(stream(), {2}, x, flag);
  };
  check_error(
      "two blocks race on an element of argument 0: this store in block [1, 0, 0], and the store "
      "at",
      [&] {
        check([](View x, View) { tj::store_at(x, {tj::bid(0) * 3}, tj::ones({4}, tj::f32)); });
      });
  check_error("this load in block [1, 0, 0]", [&] {
    check([](View x, View) { tj::store(x, {tj::bid(0) + 1}, tj::load(x, {tj::bid(0)}, {4})); });
  });
  CHECK_NOTHROW(check([](View x, View) { tj::store(x, {tj::bid(0) + 1}, tj::load(x, {0}, {4})); }));
  CHECK_NOTHROW(check([](View x, View flag) {
    tj::while_loop([&] { return tj::atomic_cas(flag, {0}, 0, 1) != 0; }, [] {});
    tj::store(x, {0}, tj::load(x, {0}, {4}) + 1);
    tj::atomic_xchg(flag, {0}, 0);
  }));
}

TEST_CASE("checking for races takes time in step with the elements") {
  const auto seconds = [](int64_t n) {
    const Tensor x = Tensor::zeros(device(), {n}, tj::u8);
    const tj::Kernel fill("fill",
                          [](View x) { tj::store(x, {tj::bid(0)}, tj::ones({1024}, tj::u8)); },
                          {.check_races = true});
    const std::clock_t start = std::clock();
    fill.launch(stream(), {n / 1024}, x);
    return static_cast<double>(std::clock() - start);
  };
  CHECK(seconds(1 << 18) < 100 * seconds(1 << 14));
}

TEST_CASE("the interpreter's atomics hold across host threads") {
  const Tensor count = Tensor::zeros(device(), {1}, tj::i32);
  const tj::Kernel add("add",
                       [](View count) { tj::atomic_add(count, {0}, tj::ones({256}, tj::i32)); });
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads)
    thread = std::thread([&] { add.launch(stream(), {500}, count); });
  for (std::thread& thread : threads) thread.join();
  CHECK_VALUES(count, {4 * 500 * 256});
}

} // namespace
#pragma GCC diagnostic pop
