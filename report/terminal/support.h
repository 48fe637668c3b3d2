#pragma once

#include <vector>

#include "diagnosis/torch/support_matrix.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// A line for each back end and kind of tensor, and one for each gap. Nodes are named where they differ.
void write_support(Page& page, const std::vector<SupportRow>& rows);
// What works in one row, and then each gap.
Strings support_lines(const SupportRow& row);

}  // namespace ddpdoctor
