#pragma once

#include "diagnosis/judge.h"
#include "report/page.h"

namespace ddpdoctor {

struct TerminalStyle {
  bool colour = false;
  bool verbose = false;
  std::size_t width = 100;
};

// The report as member `self` shows it. Without `verbose`, long lists are cut to fit a screen.
std::string terminal_report(const RunFacts& facts, const Diagnosis& diagnosis, Position self,
                            const TerminalStyle& style);
std::string terminal_findings(const Findings& findings, const std::string& own_node, const TerminalStyle& style);

// Parts of a report. Nodes with the same line share it, and the reader's own node is never among those cut.
void write_node_lines(Page& page, const std::vector<LaunchLine>& lines, const std::string& own_node, bool verbose);
void write_findings(Page& page, const Findings& findings, const std::string& own_node, bool verbose);
void write_verdict(Page& page, const Diagnosis& diagnosis);

// Who is here and who isn't, in one line.
std::string waiting_line(const Roster& roster);

}  // namespace ddpdoctor
