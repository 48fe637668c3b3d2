#pragma once

#include "facts/host.h"
#include "system/environment.h"

namespace ddpdoctor {

// With every interface and address, however many. It never blocks.
Host inspect_host(const Environment& environment);

// The same host within the limits for a roster, keeping the interfaces that matter most.
Host abridged(Host host, const Environment& environment);

}  // namespace ddpdoctor
