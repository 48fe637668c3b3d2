#pragma once

#include "report/report.h"

namespace ddpdoctor {

constexpr int report_schema = 1;

std::string json_report(const Report& report);

}  // namespace ddpdoctor
