#pragma once

#include <vector>

#include "check/inquiry.h"

namespace ddpdoctor {

// Tests each rail of each node against the like rail of the next node, all at once.
RdmaSurvey survey_rdma(Inquiry& inquiry, std::vector<std::vector<Rail>> rails);

}  // namespace ddpdoctor
