#pragma once

#include "facts/host/host.h"

namespace ddpdoctor {

// This process's limits, which are the job's: call it before any is raised.
Resources inspect_resources();

}  // namespace ddpdoctor
