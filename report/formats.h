// A report as a file. JSON is in json_report.h.
#pragma once

#include "report/report.h"

namespace ddpdoctor {

// One page, with no script and nothing to fetch.
std::string html_report(const Report& report);
// For a bug report: GitHub's dialect, with long tables cut short.
std::string markdown_report(const Report& report);
std::string junit_report(const Report& report);
// For node_exporter's textfile collector.
std::string prometheus_report(const Report& report);

// One line for each row and placement. It holds no text from users or peers.
std::string csv_report(const RunFacts& facts);

// Whether a file that starts like this was written by any release's flag of this name, such as "json" or "good-hosts".
bool is_earlier_output(std::string_view flag, std::string_view start);

// "export A=1; unset B"
std::string shell_commands(const Changes& changes);

// One POSIX shell script for all nodes, which applies each node's own variable fixes when it is sourced there.
std::string env_script(const Roster& roster, const Findings& findings);

}  // namespace ddpdoctor
