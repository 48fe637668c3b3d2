#pragma once

#include "diagnosis/explanation.h"
#include "report/terminal.h"

namespace ddpdoctor {

std::string terminal_explanation(const Explanation& explanation, const TerminalStyle& style);

// What the manual and the table of log lines say about a code.
std::string code_help(Code code, const TerminalStyle& style);

}  // namespace ddpdoctor
