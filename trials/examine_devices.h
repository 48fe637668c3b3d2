#pragma once

#include "trials/inquiry.h"

namespace ddpdoctor {

// Runs the tests that use GPUs, RDMA and the back ends into `facts.devices`. They are too heavy to start again with
// each arrival, so they wait until the group has formed. If someone leaves, the tests that had ended are kept.
void examine_devices(Inquiry& inquiry, RunFacts& facts);

}  // namespace ddpdoctor
