// How the group's ranks share the CPUs.
#pragma once

#include <vector>

#include "facts/launch/roster.h"

namespace ddpdoctor {

// The numbers of those that the process may run on.
std::vector<std::size_t> allowed_cpus(const Resources& resources);

// For each member, the CPUs that one of its ranks has to itself. Containers on one kernel share theirs.
std::vector<double> cpus_a_rank(const Roster& roster);

// For each member: its --threads, or else as many as fit in that.
std::vector<int> threads_a_rank(const Roster& roster);

}  // namespace ddpdoctor
