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

}  // namespace ddpdoctor
