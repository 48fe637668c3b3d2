#pragma once

#include "facts/run.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// Each member's interfaces, devices, libraries and variables, for -v.
void write_members(Page& page, const RunFacts& facts);

}  // namespace ddpdoctor
