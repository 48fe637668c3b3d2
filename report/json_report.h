#pragma once

#include "diagnosis/explanation.h"

namespace ddpdoctor {

constexpr int report_schema = 1;

std::string json_report(std::string_view command, const RunFacts& facts, const Diagnosis& diagnosis);
std::string json_report(const Explanation& explanation);

}  // namespace ddpdoctor
