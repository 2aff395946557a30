// Comparing results.
#pragma once

#include <string>
#include <vector>

namespace test {

using Numbers = std::vector<double>;

/// Empty if each element is within `tolerance` times the larger of 1 and its size. NaN matches NaN.
std::string mismatch(const Numbers& actual, const Numbers& expected, double tolerance = 0);

} // namespace test
