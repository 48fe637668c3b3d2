#pragma once

#include "cluster/settings.h"
#include "facts/host.h"

namespace ddpdoctor {

// Works out how the job is launched. Flags win over variables. Throws UsageError for a flag that can't be used.
Launch read_launch(const JobFlags& flags, const Environment& environment, const Host& host);

}  // namespace ddpdoctor
