// Each target's program runs on the host harness, within that target's limits.
#include "host/host_device.h"
#include "support/ir_text.h"
#include "support/references.h"
#include "tilejit/kernels.h"

namespace {

using namespace test;

struct SmallProduct {
  SmallProduct(tj::Device on, tj::DType dtype = tj::f16)
      : a(Tensor::from_host(on, numbers(random({40, 160})), {40, 160}, dtype)),
        b(Tensor::from_host(on, numbers(random({160, 24})), {160, 24}, dtype)),
        out(Tensor::from_host(on, Numbers(40 * 24, NAN), {40, 24}, tj::f32)),
        call(tj::kernels::matmul(a, b, out, {32, 32, 32}).with({.keeps_tile = true})) {}

  Tensor a, b, out;
  tj::Call call;
};

TEST_CASE("as_sm gives just the other target's program") {
  const auto square = [] { return Tensor::empty(tj::Device::cpu(), {1024, 1024}, tj::f16); };
  const tj::Call call = tj::kernels::matmul(square(), square(), square());
  for (const int sm : {75, 80, 89, 121})
    CHECK(first_difference(call.with({.as_sm = sm}).compile("sm_90a").cuda(),
                           call.compile(fmt::format("sm_{}", sm)).cuda()) == "");
  CHECK_CONTAINS(error_of([&] { call.with({.as_sm = 121}).compile("sm_80"); }),
                 "sm_80 cannot run the programs of sm_121");
}

TEST_CASE("on the Spark, TMA and the trade of registers are bare instructions") {
  if (!can_disassemble()) return;
  const Tensor x = Tensor::empty(tj::Device::cpu(), {4096, 4096}, tj::f16),
               out = Tensor::empty(tj::Device::cpu(), {4096, 4096}, tj::f16);
  const std::string sass = disassemble(tj::kernels::matmul(x, x, out, {128, 256, 32})
                                           .with({.keeps_tile = true})
                                           .compile("sm_121")
                                           .cubin());
  CHECK(contains(sass, "UTMALDG"));
  CHECK(contains(sass, "USETMAXREG"));
  CHECK(!contains(sass, "CALL"));
}

TEST_CASE("a ready kernel takes the tiles of the target that it is compiled for") {
  const auto attention = [] {
    const auto heads = [] { return Tensor::empty(tj::Device::cpu(), {1, 8, 2048, 128}, tj::f16); };
    return tj::kernels::attention(heads(), heads(), heads(), heads());
  };
  const tj::Call for_hopper = attention();
  const ScopedVariable spark("TILEJIT_ARCH", "sm_121");
  const tj::Call for_spark = attention();
  CHECK(for_hopper.grid().size != for_spark.grid().size);
  CHECK(for_hopper.with({.as_sm = 121}).grid().size == for_spark.grid().size);
  CHECK(for_hopper.compile("sm_121").cuda() == for_spark.compile("sm_121").cuda());
}

TEST_CASE("the harness runs each target's product") {
  for (const char* arch : {"sm_75", "sm_80", "sm_121"}) {
    const SmallProduct job(simulated::host_device(arch));
    job.call.launch(job.out.device().stream());
    CHECK_VALUES(job.out, product(job.a, job.b), 1e-4);
  }
}

TEST_CASE("the harness refuses an instruction that the target lacks, under as_sm too") {
  const auto stray_copy = [](std::string text) {
    const std::string start = "const u32 shared = shared_base();";
    return text.insert(text.find(start) + start.size(), "copy_async<16>(shared, arg0, 0);");
  };
  for (const auto& [arch, as_sm] : {std::pair("sm_75", 0), {"sm_90a", 75}}) {
    const SmallProduct job(simulated::host_device(arch, stray_copy));
    const tj::Call call = job.call.with({.as_sm = as_sm, .keeps_tile = true});
    CHECK_CONTAINS(error_of([&] { call.launch(job.out.device().stream()); }),
                   "sm_75 has no cp.async");
  }
}

TEST_CASE("products of bf16 and tf32 get a notice on Turing, and only there") {
  const ScopedVariable strict("TILEJIT_NOTICES", "product=error");
  const auto notice = [](tj::DType dtype, const char* arch) {
    return error_of([&] { SmallProduct(tj::Device::cpu(), dtype).call.compile(arch); });
  };
  CHECK_CONTAINS(notice(tj::bf16, "sm_75"), "the tensor cores of sm_75 take no bf16");
  CHECK_CONTAINS(notice(tj::tf32, "sm_75"), "the tensor cores of sm_75 take no tf32");
  CHECK(notice(tj::bf16, "sm_80") == "no error");
  for (const tj::DType dtype : {tj::f16, tj::f8e4m3, tj::f32})
    CHECK(notice(dtype, "sm_75") == "no error");
}

} // namespace
