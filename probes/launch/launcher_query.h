#pragma once

// Asking a launcher about its job. Each waits at most until the deadline, and gives nothing where it can't say.

#include <optional>
#include <string>

#include "system/fields.h"
#include "system/units.h"

namespace ddpdoctor {

struct PmixJob {
  std::string first_host;
  std::optional<int> size;
  std::optional<int> local_size;
  DDPDOCTOR_FIELDS(first_host, size, local_size)
};

// From the PMIx server of the launcher's daemon on this node.
PmixJob ask_pmix(Instant deadline);

// The name itself if it resolves, and otherwise the NodeAddr that scontrol has for it.
std::string address_of_slurm_node(const std::string& name, Instant deadline);

}  // namespace ddpdoctor
