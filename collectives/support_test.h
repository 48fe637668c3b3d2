#pragma once

#include <vector>

#include "collectives/workbench.h"
#include "facts/torch/support.h"

namespace ddpdoctor {

// Runs each of support_cells() once, on checked values. All ranks must call it.
std::vector<Gap> find_gaps(Workbench& bench, const Communicator::OnStep& on_step);

}  // namespace ddpdoctor
