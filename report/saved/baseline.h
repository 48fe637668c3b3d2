#pragma once

#include "facts/smoke/smoke.h"
#include "report/saved/saved_json.h"

namespace ddpdoctor {

// From the report of a sound smoke test. Throws UnusableReport.
Figures baseline_in(std::string_view report);

}  // namespace ddpdoctor
