#pragma once

// Asking a launcher where rank 0 runs. Each waits at most until the deadline, and gives nothing where it can't say.

#include <string>

#include "system/units.h"

namespace ddpdoctor {

// From the PMIx server of the launcher's daemon on this node.
std::string first_host_by_pmix(Instant deadline);
// The name itself if it resolves, and otherwise the NodeAddr that scontrol has for it.
std::string address_of_slurm_node(const std::string& name, Instant deadline);

}  // namespace ddpdoctor
