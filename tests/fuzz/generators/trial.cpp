#include "fuzz/generators/trial.h"

#include "support/mismatch.h"

namespace fuzz {

std::string difference(const Trial& actual, const Trial& expected, double tolerance) {
  for (size_t i = 0; i < actual.outputs.size(); ++i) {
    const tj::Tensor &got = actual.outputs[i].whole, &right = expected.outputs[i].whole;
    // Where there are replicas, this is the first.
    const std::string wrong = test::mismatch(got.slice(0, 0, right.shape(0)).to_host<double>(),
                                             right.to_host<double>(), tolerance);
    if (!wrong.empty()) return actual.outputs[i].name + ": " + wrong;
  }
  return "";
}

std::string run_both(const Trial& actual, const Trial& expected) {
  try {
    expected.call.launch(tj::Device::cpu().stream());
    actual.call.launch(actual.outputs[0].whole.device().stream());
    return difference(actual, expected);
  } catch (const tj::Error& error) {
    return error.what();
  }
}

} // namespace fuzz
