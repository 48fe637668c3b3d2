#pragma once

#include "report/report.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

struct TerminalStyle {
  bool colour = false;
  bool verbose = false;
  std::size_t width = 100;
};

// As the user on `own_node` sees it. Without `verbose`, long lists are cut to fit a screen.
std::string terminal_report(const Report& report, const std::string& own_node, const TerminalStyle& style);
std::string terminal_findings(const Findings& findings, const std::string& own_node, const TerminalStyle& style);

// Nodes with the same line share it, and the reader's own node is never among those cut.
void write_node_lines(Page& page, const std::vector<LaunchLine>& lines, const std::string& own_node, bool verbose);

// Who is here and who isn't, in one line.
std::string waiting_line(const Roster& roster);

}  // namespace ddpdoctor
