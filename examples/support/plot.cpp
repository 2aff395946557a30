#include "plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace example {

std::string line_chart(const std::string& title, const std::vector<std::string>& labels,
                       const std::vector<Series>& lines) {
  constexpr double left = 60, width = 620, bottom = 360, height = 310;
  double highest = 1;
  for (const Series& line : lines)
    highest = std::max(highest, *std::max_element(line.values.begin(), line.values.end()));
  const double unit = std::pow(10, std::floor(std::log10(highest))) / 2,
               step = std::ceil(highest / 6 / unit) * unit;
  const auto x = [&](size_t i) {
    return left + width * (static_cast<double>(i) + 0.5) / static_cast<double>(labels.size());
  };
  const auto y = [&](double value) { return bottom - height * value / (6 * step); };

  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="400" font-family="sans-serif" font-size="13">)"
      R"(<rect width="720" height="400" fill="white"/>)";
  const auto text = [&](double at_x, double at_y, const std::string& words, const char* anchor,
                        const char* colour = "black") {
    svg += fmt::format("\n<text x='{}' y='{}' text-anchor='{}' fill='{}'>{}</text>", at_x, at_y,
                       anchor, colour, words);
  };
  text(left + width / 2, 25, title, "middle");
  for (int tick = 0; tick <= 6; ++tick) {
    svg += fmt::format("\n<path d='M{} {}h{}' stroke='#ddd'/>", left, y(tick * step), width);
    text(left - 8, y(tick * step) + 4, fmt::format("{:g}", tick * step), "end");
  }
  for (size_t i = 0; i < labels.size(); ++i) text(x(i), bottom + 20, labels[i], "middle");
  for (size_t n = 0; n < lines.size(); ++n) {
    const char* colour = std::array{"#0072b2", "#d55e00", "#009e73"}[n % 3];
    text(left + 10, 70 + 18 * static_cast<double>(n), lines[n].name, "start", colour);
    std::string points;
    for (size_t i = 0; i < labels.size(); ++i) {
      points += fmt::format("{},{} ", x(i), y(lines[n].values[i]));
      svg += fmt::format("\n<circle cx='{}' cy='{}' r='3' fill='{}'/>", x(i), y(lines[n].values[i]),
                         colour);
    }
    svg += fmt::format("\n<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>", points,
                       colour);
  }
  return svg + "\n</svg>\n";
}

} // namespace example
