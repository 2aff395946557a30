// A line chart as an SVG file, with no dependencies.
#pragma once

#include <string>
#include <vector>

namespace example {

struct Series {
  std::string name;
  std::vector<double> values;
};

/// The labels are evenly spaced along x, and y starts at 0. All text must be plain: no markup.
std::string line_chart(const std::string& title, const std::vector<std::string>& labels,
                       const std::vector<Series>& lines);

} // namespace example
