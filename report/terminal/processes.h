#pragma once

#include "facts/run.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// Each job's ranks, and their stacks in groups.
void write_processes(Page& page, const RunFacts& facts, bool verbose);

}  // namespace ddpdoctor
