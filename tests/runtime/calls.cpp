// Calls: what they keep alive, their temporaries, long chains, graphs and compiling ahead.
#include "support/references.h"
#include "tilejit/kernels.h"

#include <atomic>

namespace {

using namespace test;
using tj::Call;
using tj::Temporary;

const tj::Kernel add_into("add_into", [](View x, View out) {
  tj::store(out, {0}, tj::load(out, {0}, {8}) + tj::load(x, {0}, {8}));
});

Call adding(const Tensor& x, const Tensor& out) { return {add_into, {1}, x, out}; }

TEST_CASE("calls and lists of arguments keep the tensors that nothing else does") {
  const Tensor out = counting({2});
  std::optional<Tensor> x = tensor({10, 20});
  const Call call(add_into, {1}, tj::Argument(*x), tj::Argument(out));
  x = tensor({-1, -1});
  std::vector<tj::Argument> list = {tensor({100, 200})};
  list.emplace_back(out.slice(0, 0, 2));
  call.launch(stream());
  add_into.launch_list(stream(), {1}, list);
  CHECK_VALUES(out, {110, 221});
}

/// `object`, after a move to one that is gone.
template <class T> T& moved_from(T& object) {
  const T taker = std::move(object);
  return object; // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a handle still works after a move, and a tensor says that it does not") {
  Tensor x = tensor({1});
  const Tensor out = tensor({0});
  tj::Kernel kernel = add_into.with({.warps = 2});
  tj::Stream own = device().new_stream();
  moved_from(kernel).launch(moved_from(own), {1}, x, out);
  Call call(kernel, {1}, x, out);
  moved_from(call).launch(own);
  tj::Graph graph = call.capture(device());
  moved_from(graph).launch(own);
  tj::Event event = own.record();
  moved_from(event).synchronize();
  CHECK_VALUES(out, {3});
  tj::CompiledKernel built = call.compile("sm_80");
  CHECK_CONTAINS(moved_from(built).cuda(), "add_into");

  Temporary between(device(), {1}, tj::f32);
  for (const Tensor* gone : {&moved_from(x), static_cast<Tensor*>(&moved_from(between))}) {
    check_error("moved from", [&] { Call(add_into, {1}, *gone, out).launch(own); });
    check_error("moved from", [&] { out.select(0, 0).copy_from(*gone, own); });
    check_error("moved from", [&] { tj::to_dlpack(*gone); });
    CHECK_CONTAINS(error_of([&] { gone->reshape({1}).to_host<float>(); }), "moved from");
  }
}

TEST_CASE("temporaries go into ready kernels, and their views stand for the same memory") {
  const Tensor a = matrix(24, 32, tj::f16), b = matrix(32, 16, tj::f16), out = poisoned({8, 24});
  const Temporary between(device(), {24, 16}, tj::f32);
  tj::kernels::matmul(a, b, between)
      .followed_by(tj::kernels::transpose(between.slice(1, 8, 16), out))
      .launch(stream());
  CHECK_VALUES(out.permute({1, 0}), product(a, b.slice(1, 8, 16)), 1e-4);
  check_error("launch one of those", [&] { add_into.launch(stream(), {1}, between, out); });
  CHECK_CONTAINS(error_of([&] { between.to_host<float>(); }), "has memory only in the kernels");
}

TEST_CASE("a chain of 10,000 sums through temporaries that start as zeros") {
  const Tensor one = tensor({1}), out = tensor({0});
  Tensor first = Temporary::zeros(device(), {1}, tj::f32), last = first;
  Call chain = adding(one, first);
  for (int i = 0; i < 2500; ++i) {
    const Temporary before = Temporary::zeros(device(), {1}, tj::f32),
                    after = Temporary::zeros(device(), {1}, tj::f32);
    chain = chain.preceded_by(adding(before, first)).preceded_by(adding(one, before));
    chain = chain.followed_by(adding(last, after)).followed_by(adding(one, after));
    first = before;
    last = after;
  }
  chain.followed_by(adding(last, out)).capture(device()).launch(stream());
  CHECK_VALUES(out, {5001});
}

TEST_CASE("a chain of 200,000 builds, and goes, in no time") {
  const Call one = adding(counting({1}), counting({1}));
  Call chain = one;
  for (int i = 0; i < 200'000; ++i) chain = i % 2 ? chain.followed_by(one) : chain.preceded_by(one);
  CHECK(chain.grid().size[0] == 1);
}

TEST_CASE("on the interpreter a temporary starts as NaN, even in memory that another had") {
  const tj::Device cpu = tj::Device::cpu();
  const Tensor out = Tensor::zeros(cpu, {1}, tj::f32);
  adding(Temporary::zeros(cpu, {1}, tj::f32), out)
      .followed_by(adding(Temporary(cpu, {1}, tj::f32), out))
      .launch(cpu.stream());
  CHECK_VALUES(out, {NAN});
}

TEST_CASE("a call can be pointed at other tensors, and its copies and graphs stay") {
  const Tensor x = tensor({1, 2}), y = tensor({10, 20}), z = tensor({100, 200});
  Call call = adding(x, y).followed_by(adding(x.slice(0, 0, 1), y.slice(0, 1, 2)));
  const Call before = call;
  call.rebind({{x, y}, {y, x}});
  call.launch(stream());
  CHECK_VALUES(x, {11, 32});
  const tj::Graph graph = call.capture(device());
  call.rebind({{x, z}, {y, tensor({1, 1})}});
  for (int i = 0; i < 2; ++i) graph.launch(stream());
  CHECK_VALUES(x, {31, 92});
  before.launch(stream());
  CHECK_VALUES(y, {41, 143});

  check_error("is not in this call", [&] { call.rebind({{x, y}}); });
  check_error("but the new one is f16", [&] { call.rebind({{z, tensor({1, 2}, tj::f16)}}); });
  Call apart = before;
  check_error("overlaps another", [&] { apart.rebind({{x, y}}); });
  call.launch(stream());
  CHECK_VALUES(z, {101, 202});
}

TEST_CASE("what is compiled ahead launches when nothing else may") {
  std::atomic<int> traces = 0;
  const tj::Kernel fill("fill", [&](View out, int value) {
    ++traces;
    if (value < 0) throw std::logic_error("negative");
    tj::store(out, {value}, value);
  });
  const Tensor out = poisoned({3});
  const Call first =
      Call(fill, {1}, out, 0).followed_by({fill, {1}, Temporary(device(), {3}, tj::f32), 1});
  const Call second(fill, {1}, out, 1);
  tj::set_compile_on_launch(false);
  tj::precompile(device(), {first, second, first});
  first.followed_by(second).launch(stream());
  check_error("needs a new variant", [&] { fill.launch(stream(), {1}, out, 2); });
  tj::set_compile_on_launch(true);
  CHECK(traces == 2);
  fill.launch(stream(), {1}, out, 2);
  CHECK_VALUES(out, {0, 1, 2});
  CHECK_THROWS_AS(tj::precompile(device(), {{fill, {1}, out, -1}}), std::logic_error);
}

} // namespace
