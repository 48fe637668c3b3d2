#include "report/explanation_report.h"

#include <fmt/format.h>

#include "system/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view manual =
#include "docs/findings.md.inc"
    ;

void write_nccl_hosts(Page& page, const std::vector<LoggedHost>& hosts, bool verbose) {
  std::vector<LaunchLine> lines;
  for (const auto& host : hosts) {
    Strings parts{host.version, verbose && !host.address.empty() ? host.interface + " " + host.address : host.interface,
                  host.transport};
    std::erase(parts, "");
    if (!parts.empty()) lines.push_back({host.name, join(parts, ", ")});
  }
  if (lines.empty()) return;
  page.blank();
  page.line(0, "NCCL's version, interface and network:");
  write_node_lines(page, lines, "", verbose);
}

}  // namespace

std::string terminal_explanation(const Explanation& explanation, const TerminalStyle& style) {
  Page page(style.colour, style.width);
  std::size_t lines = 0;
  for (const auto& file : explanation.files) lines += file.lines;
  page.line(0, fmt::format("{}, {}", count_of(explanation.files.size(), "log"), count_of(lines, "line")), Colour::bold);
  if (!explanation.first_error.empty()) {
    page.blank();
    page.line(0, "The first error, whose cause these logs don't show", Colour::yellow);
    page.paragraph(2, explanation.first_error, "- ");
    page.line(2, "Next step", Colour::bold);
    page.paragraph(4, explanation.next_step);
  }
  write_findings(page, explanation.diagnosis.findings, "", style.verbose);
  write_nccl_hosts(page, explanation.hosts, style.verbose);
  write_verdict(page, explanation.diagnosis);
  return page.text();
}

std::string code_help(Code code, const TerminalStyle& style) {
  const auto& entry = entry_for(code);
  Page page(style.colour, style.width);
  page.line(0, entry.id, Colour::bold);
  const auto row = manual.substr(manual.find(fmt::format("| `{}` |", entry.id)));
  const auto cells = split(row.substr(0, row.find('\n')), '|');
  page.paragraph(2, trim(cells.at(2)), "Cause: ");
  page.paragraph(2, trim(cells.at(3)), "Fix:   ");
  if (!entry.symptom.empty()) page.paragraph(2, fmt::format("In PyTorch this shows as {}.", entry.symptom));
  for (const auto& rule : log_rules()) {
    if (rule.code != code || rule.meaning.empty()) continue;
    page.blank();
    page.paragraph(2, shape_of(rule.wordings.front()), "In a log: ");
    page.paragraph(4, fmt::format("{}. {} {}", filled_in(rule.meaning, {}), filled_in(rule.fix, {}), rule.tell_apart));
  }
  return page.text();
}

}  // namespace ddpdoctor
