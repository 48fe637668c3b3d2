#pragma once

#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

// The fields of /proc/PID/stat from the state on; none where the process is gone or hidden.
Strings process_stat(std::string_view pid);
// From those fields.
Duration process_age(const Strings& stat);
// Its own time on CPUs, or that of the children that it has waited for.
Duration cpu_time(const Strings& stat);
Duration children_cpu_time(const Strings& stat);

// How long this process's threads have run, or waited for a CPU. Nothing where the kernel doesn't say.
std::optional<Latency> own_cpu_demand();

}  // namespace ddpdoctor
