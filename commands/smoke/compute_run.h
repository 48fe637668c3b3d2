#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// Multiplies matrices on each node's CPU and GPUs into `facts.smoke->products`, for about `time`. `look` samples the
// nodes' load.
void test_compute(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                  const std::function<void(const std::string&)>& on_testing);

}  // namespace ddpdoctor
