// Exported kernels are built as C and called. On a GPU their results are checked; under the mock
// driver, that they ask of it exactly what the library does.
#include "export/c/tensor.h"
#include "support/driver.h"
#include "support/references.h"
#include "tilejit/kernels.h"

#include <llvm/ADT/StringExtras.h>

#include <thread>

namespace {

using namespace test;

/// Builds the C files in `folder`, and finds their function `launch`.
void* built_from(const std::string& folder) {
  const Outcome built = run_shell(fmt::format(
      "cd '{}' && {} -std=c11 -Wall -Wextra -Werror -pedantic -shared -fPIC -isystem '{}' "
      "$(printf ' -x c %s' *.c) -o launch.so",
      folder, TILEJIT_HOST_COMPILER, TILEJIT_CUDA_HEADERS));
  REQUIRE_MESSAGE(built.status == 0, built.errors);
  dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
  void* library = dlopen((folder + "/launch.so").c_str(), RTLD_NOW);
  REQUIRE_MESSAGE(library, std::string(dlerror()));
  return dlsym(library, "launch");
}

template <class... Parameters> auto exported(const std::vector<tj::CompiledKernel>& variants) {
  const TemporaryFolder folder;
  tj::export_kernel(folder / "new", "launch", variants);
  const auto function =
      reinterpret_cast<const char* (*)(CUstream, int64_t, int64_t, int64_t, Parameters...)>(
          built_from(folder / "new"));
  return [function](const tj::Grid& grid, Parameters... arguments) -> std::string {
    const char* error = function(nullptr, grid.size[0], grid.size[1], grid.size[2], arguments...);
    return error ? error : "";
  };
}

tilejit_tensor in_c(const Tensor& x) {
  tilejit_tensor plain = {x.data(), static_cast<tilejit_dtype>(x.dtype()), x.rank(), {}, {}};
  llvm::copy(x.shape(), plain.shape);
  llvm::copy(x.strides(), plain.strides);
  return plain;
}

/// What the library asks of the driver, but for early starts, which exported kernels do without.
std::string log_in_turn(const tj::Call& call) {
  call.launch(stream());
  const std::string log = mock_log();
  return llvm::join(llvm::split(log, "start early\n"), "");
}

/// `launch` must do what `call` does, which is to leave `expected` in `out`.
void check_launch(const std::function<std::string()>& launch, const tj::Call& call,
                  const Tensor& out, const Numbers& expected, double tolerance) {
  if (is_mock()) mock_log();
  REQUIRE(launch() == "");
  if (!is_mock()) {
    CHECK_VALUES(out, expected, tolerance);
    return;
  }
  const std::string asked = mock_log();
  CHECK_CONTAINS(asked, "launch on 0");
  CHECK(asked == log_in_turn(call));
}

const tj::Kernel scaled_product("a */ \"product\"\n", [](View a, View b, View c,
                                                         tj::Scalar<float> scale, int tile) {
  const Tile i = tj::bid(0), j = tj::bid(1);
  Tile acc = tj::zeros({tile, tile}, tj::f32);
  for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
    acc = tj::mma(tj::load(a, {i, k}, {tile, 64}), tj::load(b, {k, j}, {64, tile}), acc);
  tj::store(c, {i, j}, acc * scale);
});

tj::Call product_call(const Tensor& a, const Tensor& b, const Tensor& c, int tile = 64) {
  // A launch picks a tile and a ring for its own sizes, where the mock is to see the exported ones.
  return {is_mock() ? scaled_product.with({.warps = 4, .stages = 2, .keeps_tile = true})
                    : scaled_product,
          {tj::cdiv(c.shape(0), tile), tj::cdiv(c.shape(1), tile)},
          a,
          b,
          c,
          -2,
          tile};
}

TEST_CASE("a product with tensor maps, for several targets and facts, at other sizes") {
  const auto context = on_gpu(0);
  const auto sample = [](int64_t k) {
    return product_call(matrix(128, k, tj::f16), matrix(k, 128, tj::f16), poisoned({128, 128}));
  };
  const auto launch = exported<tilejit_tensor, tilejit_tensor, tilejit_tensor, float, int>(
      {sample(64).compile("sm_75"), sample(64).compile("sm_121"),
       sample(64).compile(device().arch()), sample(65).compile(device().arch())});
  for (const auto& [m, n, k] : {std::array{200, 136, 72}, {1000, 1000, 64}, {136, 72, 33}}) {
    const Tensor a = matrix(m, k, tj::f16), b = matrix(k, n, tj::f16), c = poisoned({m, n});
    Numbers expected = product(a, b);
    for (double& x : expected) x *= -2;
    const tj::Call call = product_call(a, b, c);
    check_launch([&] { return launch(call.grid(), in_c(a), in_c(b), in_c(c), -2, 64); }, call, c,
                 expected, 1e-4);
  }
}

TEST_CASE("tiles that are packed, split over a cluster, or longer than their tensor") {
  const auto context = on_gpu(0);
  const tj::Kernel row_sums("sums", [](View x, View out, int width) {
    tj::store(out, {tj::bid(0)}, tj::sum(tj::load(x, {tj::bid(0), 0}, {1, width}), 1));
  });
  for (const auto& [rows, columns, width] : {std::array{70'001, 16, 16}, {3, 60'000, 65536}}) {
    const Tensor x = random({rows, columns}), out = poisoned({rows});
    const tj::Call call(row_sums, {rows}, x, out, width);
    const auto launch =
        exported<tilejit_tensor, tilejit_tensor, int>({call.compile(device().arch())});
    check_launch([&, w = width] { return launch(call.grid(), in_c(x), in_c(out), w); }, call, out,
                 product(x, tensor(Numbers(columns, 1), {columns, 1})), 1e-3);
  }
  const Tensor x = random({100, 3000}), out = poisoned({100, 3000});
  const tj::Call copy = tj::kernels::copy(x, out, {4, 65536});
  const auto launch =
      exported<tilejit_tensor, tilejit_tensor, int64_t, int64_t>({copy.compile(device().arch())});
  check_launch([&] { return launch(copy.grid(), in_c(x), in_c(out), 4, 65536); }, copy, out,
               numbers(x), 0);
}

TEST_CASE("the launcher checks each fact") {
  const tj::Kernel kernel("shifted", [](View x, View out, tj::Scalar<int> start, int width) {
    tj::store(out, {tj::bid(0), 0},
              tj::load_at(x, {tj::bid(0), tj::assume_div_by(start, 4)}, {1, width}));
  });
  const Tensor x = random({8, 64}), out = poisoned({8, 64});
  const auto launch = exported<tilejit_tensor, tilejit_tensor, int, int>(
      {kernel.compile(device().arch(), x, out, 0, 64)});
  std::jthread([&] {
    CHECK_CONTAINS(launch({8}, in_c(x), in_c(out), 0, 64), "no CUDA context");
  }).join();

  const auto context = on_gpu(0);
  const auto reading = [&](const Tensor& from) {
    return launch({8}, in_c(from), in_c(out), 0, 64);
  };
  const auto strided = [](const Tensor& base, const tj::Shape& strides) {
    return Tensor::wrap(device(), base.data(), {4, 32}, strides, tj::f32);
  };
  CHECK(reading(x.slice(1, 1, 61)) == "argument 0 must be aligned to 16 bytes");
  CHECK(reading(x.slice(1, 0, 62)) == "argument 0: extent 1 must be a multiple of 4, not 62");
  CHECK(reading(x.slice(1, 0, 64, 2)) == "argument 0: stride 1 must be 1, not 2");
  CHECK(reading(strided(x, {65, 1})) == "argument 0: stride 0 must be a multiple of 4, not 65");
  CHECK_CONTAINS(reading(strided(x, {int64_t{1} << 32, 1})), "stride 0 is out of range");
  CHECK_CONTAINS(reading(random({8, 64}, tj::f16)), "must have dtype");
  CHECK_CONTAINS(reading(random({64})), "rank 2");
  CHECK(reading(out.slice(0, 4, 8)) == "argument 1 must not overlap argument 0");
  CHECK(launch({4}, in_c(x), in_c(strided(out, {4, 1})), 0, 64) ==
        "argument 1 must not overlap itself");
  CHECK(launch({8}, in_c(x), in_c(out), 0, 32) == "argument 3 must be 64, not 32");
  CHECK_CONTAINS(launch({8}, in_c(x), in_c(out), 2, 64), "assume_div_by is false");
  CHECK_CONTAINS(launch({8, 2}, in_c(x), in_c(out), 0, 64), "axis 1 of the grid");
  CHECK(launch({0}, in_c(x), in_c(out), 0, 64) == "");
  CHECK_VALUES(out, Numbers(out.size(), poison(tj::f32)));
  const Tensor halves = random({8, 128});
  CHECK(launch({8}, in_c(halves.slice(1, 0, 64)), in_c(halves.slice(1, 64, 128)), 0, 64) == "");
  CHECK_CONTAINS(launch({8}, in_c(halves.slice(1, 4, 68)), in_c(halves.slice(1, 64, 128)), 0, 64),
                 "must not overlap");
  // What is only read may repeat itself.
  CHECK(reading(strided(x, {0, 1})) == "");
}

TEST_CASE("a whole call, with its temporaries, on other tensors") {
  const auto context = on_gpu(0);
  const tj::Kernel add_into(
      "add_into", [](View x, View out, tj::Scalar<float> scale, tj::DType as, int16_t shift) {
        tj::store(out, {0},
                  tj::load(out, {0}, {4}) +
                      tj::astype(tj::astype(tj::load(x, {0}, {4}), as), tj::f32) * scale + shift);
      });
  const auto call_on = [&](const Tensor& x, const Tensor& out) {
    const tj::Temporary sum = tj::Temporary::zeros(device(), {4}, tj::f32);
    return tj::Call(add_into, {1}, x.select(0, 0), sum, 0.5, tj::f32, -1)
        .followed_by({add_into, {1}, x.select(0, 1), sum, 2, tj::f32, -1})
        .followed_by({add_into, {1}, sum, out, 1, tj::i32, 0});
  };
  const TemporaryFolder folder;
  const Tensor x = poisoned({2, 4}), out = poisoned({4});
  check_error("argument 1 of kernel \"add_into\" lies in none",
              [&] { tj::export_call(folder.path(), "launch", call_on(x, out), {x}, {"sm_80"}); });
  tj::export_call(folder.path(), "launch", call_on(x, out), {out, x}, {"sm_75", device().arch()});
  CHECK_CONTAINS(read_file(folder / "launch.h"), "launch_workspace_bytes 256");
  const auto launch =
      reinterpret_cast<const char* (*)(CUstream, void*, void*, void*)>(built_from(folder.path()));
  const Tensor workspace = poisoned({64}), y = counting({2, 4}), result = counting({4});
  if (is_mock()) mock_log();
  CHECK(launch(nullptr, workspace.data(), result.data(), y.data()) == nullptr);
  if (!is_mock()) {
    CHECK_VALUES(result, {6, 9, 13, 16});
    return;
  }
  const std::string asked = mock_log();
  CHECK("take 256 bytes\n" + asked == log_in_turn(call_on(y, result)));
}

TEST_CASE("a GPU with no variant is told so") {
  const auto context = on_gpu(0);
  const char* other = device().arch() == "sm_75" ? "sm_80" : "sm_75";
  CHECK_CONTAINS(exported<>({tj::Kernel("nothing", [] {}).compile(other)})({1}),
                 "no variant was exported");
}

TEST_CASE("what cannot be exported is refused, and nothing is written") {
  const TemporaryFolder folder;
  const tj::CompiledKernel none = tj::Kernel("none", [] {}).compile("sm_80"),
                           one = tj::Kernel("one", [](int) {}).compile("sm_80", 1);
  for (const char* name : {"", "../up", "a b", "1st"})
    check_error("cannot name a C function",
                [&] { tj::export_kernel(folder.path(), name, {none}); });
  check_error("is taken", [&] { tj::export_kernel(folder.path(), "main", {none}); });
  check_error("no variants", [&] { tj::export_kernel(folder.path(), "k", {}); });
  check_error("other parameters", [&] { tj::export_kernel(folder.path(), "k", {none, one}); });
  CHECK(folder.files().empty());
  write_file(folder / "file", "");
  check_error("cannot write", [&] { tj::export_kernel(folder / "file", "k", {none}); });
}

} // namespace
