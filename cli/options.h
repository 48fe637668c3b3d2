#pragma once

#include "check/session.h"
#include "cli/arguments.h"

namespace ddpdoctor {

// Looks at this host and at the files that were named. Throws UsageError.
CheckOptions options_from(const Arguments& arguments, const Environment& environment);

}  // namespace ddpdoctor
