#pragma once

#include <vector>

#include "predict/pairing.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// Tests each rail of each node against the like rail of the next node, all at once.
RdmaSurvey survey_rdma(Inquiry& inquiry, std::vector<std::vector<Rail>> rails);
// The same from the first member of each pair to the second.
std::vector<RdmaTest> test_rdma_pairs(Inquiry& inquiry, const std::vector<std::vector<Rail>>& rails,
                                      const Pairs& pairs);

}  // namespace ddpdoctor
