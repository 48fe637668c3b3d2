#pragma once

#include "trials/inquiry.h"

namespace ddpdoctor {

// Runs real NCCL on each node by itself, which names a node at fault, and then on all together.
void try_nccl(Inquiry& inquiry, RunFacts& facts);

}  // namespace ddpdoctor
