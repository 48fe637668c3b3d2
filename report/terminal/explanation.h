#pragma once

#include "diagnosis/logs/explanation.h"
#include "report/terminal/terminal.h"

namespace ddpdoctor {

void write_unknown_error(Page& page, const LogOverview& logs);
void write_nccl_hosts(Page& page, const std::vector<LoggedHost>& hosts, bool verbose);

// What the manual and the table of log lines say about a code.
std::string code_help(Code code, const TerminalStyle& style);

}  // namespace ddpdoctor
