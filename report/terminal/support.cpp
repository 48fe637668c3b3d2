
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "report/report.h"
#include "report/terminal/sections.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// "a and b", "all but c", or nothing for all. The barrier has no type, so it is left out of "all but".
template <class Enum>
std::string choice_text(const std::vector<Enum>& chosen, const std::vector<Enum>& all, std::string_view (*name)(Enum)) {
  Strings in;
  Strings out;
  for (const auto value : all) (contains(chosen, value) ? in : out).emplace_back(name(value));
  if (out.empty()) return "";
  return out.size() < in.size() ? "all but " + list_of(out, all.size()) : list_of(in, all.size());
}

std::string cells_text(const SupportBlock& block) {
  if (block.types.empty()) return "barrier";
  auto typed = all_values<Collective>();
  std::erase(typed, Collective::barrier);
  const auto collectives = choice_text(block.collectives, typed, name_of<Collective>);
  const auto types = choice_text(block.types, all_values<DataType>(), type_name);
  if (types.empty() || collectives.empty()) return types + collectives;
  const auto spared = those(typed, [&](Collective each) { return !contains(block.collectives, each); });
  return spared.size() < block.collectives.size() ? fmt::format("{} tensors in any collective except {}", types,
                                                                choice_text(spared, typed, name_of<Collective>))
                                                  : fmt::format("{} tensors in {}", types, collectives);
}

std::string_view source_text(Source source) {
  return source == Source::pytorch ? "measured in PyTorch" : source == Source::doctor ? "measured" : "known limit";
}

std::string gap_text(const SupportBlock& block, bool is_whole) {
  const auto& [works, source, reason] = block.support;
  const auto cells = is_whole ? "" : cells_text(block);
  if (!works) return cells.empty() ? "not tested" : "not tested: " + cells;
  return fmt::format("{}: {} ({})", is_whole ? "no" : "not for " + (cells.empty() ? "the rest" : cells), reason,
                     source_text(source));
}

}  // namespace

Strings support_lines(const SupportRow& row) {
  Strings sources;
  Strings lines;
  for (const auto& block : row.blocks) {
    if (block.support.works.value_or(false)) {
      add_unique(sources, std::string(source_text(block.support.source)));
    } else {
      lines.push_back(gap_text(block, row.blocks.size() == 1));
    }
  }
  if (!sources.empty())
    lines.insert(lines.begin(), fmt::format("yes ({}){}", join(sources, "; "), lines.empty() ? "" : ", but"));
  return lines;
}

void write_support(Page& page, const std::vector<SupportRow>& rows) {
  page.line(0, fmt::format("{}:", support_title));
  for (const auto& row : rows) {
    auto lines = support_lines(row);
    const auto is_alike = [&](const SupportRow& other) {
      return other.backend == row.backend && other.tensors == row.tensors;
    };
    if (std::ranges::count_if(rows, is_alike) > 1) lines.front() = host_list(row.nodes) + ": " + lines.front();
    auto label = fmt::format("{} {:<6}", name_of(row.backend), name_of(row.tensors));
    for (const auto& line : lines) page.paragraph(2, line, std::exchange(label, std::string(label.size(), ' ')));
  }
}

}  // namespace ddpdoctor
