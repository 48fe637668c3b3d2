#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// Measures pairs of nodes into `facts.smoke->links`, over TCP and any RDMA ports, for about `time`. `look` samples the
// nodes' load.
void test_links(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                const std::function<void(const std::string&)>& on_testing);

}  // namespace ddpdoctor
