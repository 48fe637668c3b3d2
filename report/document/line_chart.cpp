#include <cmath>

#include <fmt/format.h>

#include "report/document/markup.h"

namespace ddpdoctor {
namespace {

constexpr int chart_width = 520;
constexpr int height = 300;
constexpr int left = 64;
constexpr int right = chart_width - 28;
constexpr int top = 12;
constexpr int bottom = height - 46;
constexpr int most_intervals = 6;

// Equal steps that cover the values: of the exponent, where the axis is logarithmic.
class Scale {
 public:
  Scale(const Axis& axis, const std::vector<double>& values) : base_(axis.base) {
    const auto [least, most] = std::ranges::minmax(values);
    if (base_ > 0) {
      start_ = std::floor(along(least) + rounding);
      step_ = std::max(1.0, std::ceil(((along(most) - start_) / most_intervals) - rounding));
    } else if (most > 0) {
      const double rough = most / most_intervals;
      const double decade = std::pow(10, std::floor(std::log10(rough)));
      step_ = decade * (rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    }
    intervals_ = std::max(1, static_cast<int>(std::ceil(((along(most) - start_) / step_) - rounding)));
  }

  // From 0 to 1.
  double place_of(double value) const { return (along(value) - start_) / (step_ * intervals_); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= intervals_; ++i)
      values.push_back(base_ > 0 ? std::pow(base_, start_ + (i * step_)) : i * step_);
    return values;
  }

 private:
  static constexpr double rounding = 1e-9;

  double along(double value) const { return base_ > 0 ? std::log(value) / std::log(base_) : value; }

  double base_;
  double start_ = 0;
  double step_ = 1;
  int intervals_ = 1;
};

bool can_show(const Axis& axis, double value) { return value == 0 ? axis.base == 0 : value > 1e-30 && value < 1e30; }

}  // namespace

std::string figure_of(LineChart chart) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (auto& [name, points] : chart.plots) {
    std::erase_if(points,
                  [&](const auto& at) { return !can_show(chart.x, at.first) || !can_show(chart.y, at.second); });
    std::ranges::sort(points);
    for (const auto& [x, y] : points) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  std::erase_if(chart.plots, [](const Plot& plot) { return plot.points.empty(); });
  if (xs.empty()) return "";
  const Scale across(chart.x, xs);
  const Scale up(chart.y, ys);
  const auto x_of = [&](double x) { return left + ((right - left) * across.place_of(x)); };
  const auto y_of = [&](double y) { return bottom - ((bottom - top) * up.place_of(y)); };

  auto text =
      fmt::format(R"(<figure class="chart"><figcaption>{0}</figcaption>)"
                  R"(<svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">)"
                  R"(<text x="{3}" y="{4}" text-anchor="middle">{5}</text>)",
                  escaped(chart.y.title), chart_width, height, (left + right) / 2, height - 6, escaped(chart.x.title));
  for (const double x : across.ticks()) {
    text += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x_of(x), top, bottom, bottom + 18, escaped(chart.x.label(x)));
  }
  for (const double y : up.ticks()) {
    text += fmt::format(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
        y_of(y), left, right, left - 6, escaped(chart.y.label(y)));
  }
  std::string legend;
  for (std::size_t i = 0; i < chart.plots.size(); ++i) {
    constexpr std::size_t most_dots = 40;
    const auto& [name, points] = chart.plots[i];
    std::string line;
    std::string dots;
    for (const auto& [x, y] : points) {
      line += fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(y));
      if (points.size() > most_dots) continue;
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}: {} at {}</title></circle>)", x_of(x),
                          y_of(y), escaped(name), escaped(chart.y.label(y)), escaped(chart.x.label(x)));
    }
    text += fmt::format(R"(<g class="plot{}"><polyline points="{}"/>{}</g>)", i, line, dots);
    legend += fmt::format(R"(<li class="plot{}"><i></i><span>{}</span></li>)", i, escaped(name));
  }
  return fmt::format("{}</svg><ul class=\"legend\">{}</ul></figure>\n", text, legend);
}

}  // namespace ddpdoctor
