#pragma once

#include "system/environment.h"
#include "system/units.h"

namespace ddpdoctor {

// Reads one of Host::inspected_parts() on this node. Each part's probe defines it for its own type. One that can hang
// works in a child process, for a share of `limit`.
template <class Part>
void inspect(Part& view, const Environment& environment, Duration limit);

}  // namespace ddpdoctor
