#pragma once

#include "cli/arguments.h"

namespace ddpdoctor {

// `flags` are by their long names. Both throw UsageError.
Smoke read_smoke(const JobFlags& flags);
// Nothing without --baseline.
std::optional<Figures> read_baseline(const Arguments& arguments);

}  // namespace ddpdoctor
