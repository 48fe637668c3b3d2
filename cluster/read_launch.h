#pragma once

#include <functional>

#include "cluster/scheduler.h"
#include "cluster/settings.h"
#include "facts/host.h"

namespace ddpdoctor {

// Where rank 0 runs, by asking the launcher; empty where it won't say.
using FindFirstHost = std::function<std::string(const Placement&)>;

// Works out how the job is launched. Flags win over variables. Throws UsageError for a flag that can't be used.
Launch read_launch(const JobFlags& flags, const Environment& environment, const Host& host,
                   const FindFirstHost& find_first_host = {});

}  // namespace ddpdoctor
