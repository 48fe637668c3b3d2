#pragma once

#include "diagnosis/judge.h"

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

// Who is here and who isn't, in one line.
std::string waiting_line(const Roster& roster);

}  // namespace ddpdoctor
