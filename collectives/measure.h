// The timed loops. All ranks must make the same calls.
#pragma once

#include <functional>

#include "collectives/timings.h"
#include "collectives/workbench.h"

namespace ddpdoctor {

// Called several times a second while operations end, so that a long row is not taken for a hang.
using SignOfLife = std::function<void()>;

// As nccl-tests does it: warm-ups, one more operation, a barrier, the timed operations, and then checked ones on fresh
// data.
Timings measure(Workbench& bench, const Step& step, Place placement, const Method& method, const SignOfLife& alive);

// Measures the hops, of which no two may share a rank, and returns the one on which this rank sends.
std::optional<Hop> measure_hops(Communicator& group, const std::vector<Hop>& hops, const SignOfLife& alive);

// Runs each of support_cells() once, on checked values. All ranks must call it.
std::vector<Gap> find_gaps(Workbench& bench, const Communicator::OnStep& on_step);

}  // namespace ddpdoctor
