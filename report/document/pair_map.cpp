#include <fmt/format.h>

#include "diagnosis/smoke/links.h"
#include "report/document/markup.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t widest = 900;
constexpr std::size_t line_height = 13;
constexpr std::size_t letter_width = 7;
constexpr std::size_t longest_label = 24;

// The least share of each shade, on the bounds that a smoke test judges by.
constexpr std::array shades{1 - Bars{}.warning, 1 - Bars{}.error, 0.5, 1e-12, 0.0};

std::size_t shade_of(double share) {
  return static_cast<std::size_t>(
      std::ranges::count_if(shades, [&](double least) { return least > 0 && share < least; }));
}

std::string legend_of(const PairMap& map) {
  std::string legend;
  const auto add = [&](std::string_view style, const std::string& text) {
    legend += fmt::format(R"(<li class="{}"><i></i><span>{}</span></li>)", style, escaped(text));
  };
  add("shade0", map.whole.empty() ? "passed" : fmt::format("{:.0f}% of {} or more", 100 * shades[0], map.whole));
  for (std::size_t i = 1; i + 1 < shades.size() && !map.whole.empty(); ++i)
    add(fmt::format("shade{}", i), fmt::format("under {:.0f}%", 100 * shades.at(i - 1)));
  add("shade4", "failed");
  add("untested", "not tested");
  return legend;
}

// Where not all names have room, those of the nodes with the most bad pairs get it first.
std::set<std::size_t> labelled(const PairMap& map, std::size_t side) {
  std::vector<int> bad_pairs(map.names.size());
  for (const auto& [pair, cell] : map.cells) {
    if (cell.share >= shades[1]) continue;
    ++bad_pairs.at(pair.first);
    ++bad_pairs.at(pair.second);
  }
  std::multimap<int, std::size_t, std::greater<>> by_need;
  const int usual = std::ranges::min(bad_pairs);
  for (std::size_t i = 0; i < bad_pairs.size(); ++i) by_need.emplace(bad_pairs[i] > usual + 1 ? bad_pairs[i] : 0, i);
  const auto reach = (line_height - 1) / side;
  std::set<std::size_t> chosen;
  for (const auto& [need, i] : by_need) {
    const auto near = chosen.lower_bound(i - std::min(i, reach));
    if (near == chosen.end() || *near > i + reach) chosen.insert(i);
  }
  return chosen;
}

}  // namespace

std::string figure_of(const PairMap& map) {
  const auto count = map.names.size();
  const auto side = std::clamp<std::size_t>(widest / count, 3, 36);
  const auto gap = side > 5 ? 1U : 0U;
  const bool has_figures = !map.whole.empty() && side >= 3 * letter_width;
  const auto longest = std::ranges::max_element(map.names, {}, &std::string::size)->size();
  const auto margin = (std::min(longest, longest_label + 3) * letter_width) + 12;
  auto text = fmt::format(
      "<figure><figcaption>Each row sends to each column. {4}Point at a pair for its figures.</figcaption>"
      R"(<ul class="legend">{0}</ul><div class="wide"><svg class="pairs" width="{1}" height="{1}" viewBox="0 0 {1} {1}" role="img" )"
      R"(aria-label="Pairs of nodes"><rect class="untested" x="{2}" y="{2}" width="{3}" height="{3}"/>)",
      legend_of(map), margin + (count * side) + line_height, margin, count * side,
      has_figures ? escaped(fmt::format("The figures are percentages of {}. ", map.whole)) : "");
  for (const auto i : labelled(map, side)) {
    auto name = map.names[i];
    if (name.size() > longest_label + 3) name.replace(longest_label / 2, name.size() - longest_label, "...");
    text += fmt::format(R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text>)"
                        R"svg(<text transform="translate({1} {0}) rotate(-90)">{2}</text>)svg",
                        margin - 5, margin + (i * side) + (side / 2) + 4, escaped(name));
  }
  for (const auto& [pair, cell] : map.cells) {
    const auto [from, to] = pair;
    text += fmt::format(R"(<rect class="shade{0}" x="{1}" y="{2}" width="{3}" height="{3}"><title>{4}</title></rect>)",
                        shade_of(cell.share), margin + (to * side), margin + (from * side), side - gap,
                        escaped(fmt::format("{} to {}: {}", map.names.at(from), map.names.at(to), cell.text)));
    if (!has_figures) continue;
    text += fmt::format(R"(<text class="on{}" x="{}" y="{}" text-anchor="middle">{:.0f}</text>)", shade_of(cell.share),
                        margin + (to * side) + (side / 2), margin + (from * side) + (side / 2) + 4,
                        std::min(100 * cell.share, 999.0));
  }
  return text + "</svg></div></figure>\n";
}

}  // namespace ddpdoctor
