#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// A checked allreduce in the job's back end on all ranks, at sizes that grow for about `time` or until one is slow.
GroupTest test_group(Inquiry& inquiry, const RunFacts& facts, Duration time, const Callback& meanwhile);

}  // namespace ddpdoctor
