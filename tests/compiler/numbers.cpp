// The narrow floats that everything else is measured by, against LLVM's and against their
// definitions.
#include "ir/number.h"
#include "support/testing.h"

#include <llvm/ADT/APFloat.h>

#include <random>

namespace {

using llvm::APFloat;
namespace ir = tj::ir;

TEST_CASE("f16 and bf16 agree with APFloat") {
  std::mt19937_64 engine;
  for (const tj::DType dtype : {tj::f16, tj::bf16}) {
    const llvm::fltSemantics& format = dtype == tj::f16 ? APFloat::IEEEhalf() : APFloat::BFloat();
    int wrong = 0;
    for (ir::Bits bits = 0; bits < 0xffff; ++bits) {
      const APFloat exact(format, llvm::APInt(16, bits));
      if (exact.isNaN()) continue;
      const double value = ir::to_double(bits, dtype), next = ir::to_double(bits + 1, dtype);
      wrong += value != exact.convertToDouble();
      for (const double x :
           {value, (value + next) / 2,
            value + (next - value) * std::generate_canonical<double, 53>(engine), value * 4}) {
        APFloat rounded(x);
        bool inexact = false;
        rounded.convert(format, APFloat::rmNearestTiesToEven, &inexact);
        wrong += !rounded.isNaN() &&
                 ir::from_double(x, dtype) != rounded.bitcastToAPInt().getZExtValue();
      }
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("fp8 has the values of the OCP formats, and rounds to the nearest") {
  CHECK(ir::to_double(0x7e, tj::f8e4m3) == 448);
  CHECK(ir::to_double(0x01, tj::f8e4m3) == 0x1p-9);
  CHECK(std::isnan(ir::to_double(0x7f, tj::f8e4m3)));
  CHECK(ir::to_double(0x7b, tj::f8e5m2) == 57344);
  CHECK(ir::to_double(0xfc, tj::f8e5m2) == -INFINITY);
  for (const tj::DType dtype : {tj::f8e4m3, tj::f8e5m2})
    for (ir::Bits bits = 0; std::isfinite(ir::to_double(bits + 1, dtype)); ++bits) {
      const double middle = (ir::to_double(bits, dtype) + ir::to_double(bits + 1, dtype)) / 2;
      CHECK(ir::from_double(middle * 0.999, dtype) == bits);
      CHECK(ir::from_double(middle, dtype) == bits + bits % 2);
      CHECK(ir::from_double(-middle * 1.001, dtype) == (0x80 | (bits + 1)));
    }
}

} // namespace
