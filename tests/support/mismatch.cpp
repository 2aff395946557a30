#include "support/mismatch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace test {

std::string mismatch(const Numbers& actual, const Numbers& expected, double tolerance) {
  if (actual.size() != expected.size())
    return fmt::format("{} elements, not {}", actual.size(), expected.size());
  std::string first;
  size_t wrong = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i], e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e)) ||
        (std::isfinite(e) && std::abs(a - e) <= tolerance * std::max(1.0, std::abs(e))))
      continue;
    if (wrong++ == 0) first = fmt::format("element {} is {}, not {}", i, a, e);
  }
  return wrong ? fmt::format("{} of {} wrong; {}", wrong, actual.size(), first) : "";
}

} // namespace test
