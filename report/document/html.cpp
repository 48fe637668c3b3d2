#include <fmt/format.h>

#include "report/document/markup.h"
#include "report/formats.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view style_sheet =
#include "report/document/page.css.inc"
    ;

std::string class_of(Tone tone) { return tone == Tone::plain ? "" : fmt::format(R"( class="{}")", name_of(tone)); }

std::string each_in(std::string_view tag, const Strings& texts) {
  std::string html;
  for (const auto& text : texts) html += fmt::format("<{0}>{1}</{0}>", tag, escaped(text));
  return html;
}

std::string html_of(const Paragraph& paragraph) {
  return fmt::format("<p{}>{}</p>\n", class_of(paragraph.tone), escaped(paragraph.text));
}

std::string html_of(const Bullets& bullets) {
  constexpr std::ptrdiff_t most = 8;
  const auto& items = bullets.items;
  if (std::ssize(items) <= 2 * most) return fmt::format("<ul>{}</ul>\n", each_in("li", items));
  return fmt::format("<ul>{}</ul><details><summary>{} more</summary><ul>{}</ul></details>\n",
                     each_in("li", {items.begin(), items.begin() + most}), std::ssize(items) - most,
                     each_in("li", {items.begin() + most, items.end()}));
}

std::string html_of(const Listing& listing) {
  Strings lines;
  for (const auto& line : listing.lines) lines.push_back(escaped(line));
  return fmt::format("<pre>{}</pre>\n", join(lines, "\n"));
}

std::string html_of(const Table& table) {
  std::string rows;
  for (const auto& [cells, tone] : table.rows)
    rows += fmt::format("<tr{}>{}</tr>\n", class_of(tone), each_in("td", cells));
  constexpr std::size_t most_in_sight = 16;
  const auto opening =
      table.rows.size() <= most_in_sight
          ? R"(<div class="wide">)"
          : fmt::format(R"(<p class="count">{} rows, which scroll</p><div class="rows">)", table.rows.size());
  return fmt::format("{}<table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n", opening,
                     each_in("th", table.header), rows);
}

std::string html_of(const LineChart& chart) { return figure_of(chart); }
std::string html_of(const PairMap& map) { return figure_of(map); }

}  // namespace

std::string html_report(const Report& report) {
  const auto document = document_of(report);
  auto html = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: {1}</title>
<style>
{2}</style>
</head>
<body>
<header><p>{0}</p><h1{3}>{1}</h1><p>{4}</p></header>
<main>
)",
                          escaped(document.title), escaped(document.verdict.text), style_sheet,
                          class_of(document.verdict.tone), escaped(document.origin));
  for (const auto& [title, blocks, tone] : document.sections) {
    html += tone == Tone::plain ? "<section>" : fmt::format(R"(<section class="finding {}">)", name_of(tone));
    html += fmt::format("<h2>{}</h2>\n", escaped(title));
    for (const auto& block : blocks) html += std::visit([](const auto& held) { return html_of(held); }, block);
    html += "</section>\n";
  }
  return html + "</main>\n</body>\n</html>\n";
}

}  // namespace ddpdoctor
