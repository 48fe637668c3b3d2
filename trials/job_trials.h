#pragma once

#include "trials/inquiry.h"

namespace ddpdoctor {

// Looks at what each member has for the job.
void examine_job(Inquiry& inquiry, ClusterFacts& facts);

// Starts the real launchers with the fixes that have been found, unless something speaks against it.
void rehearse(Inquiry& inquiry, RunFacts& facts);

}  // namespace ddpdoctor
