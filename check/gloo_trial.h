#pragma once

#include "check/inquiry.h"

namespace ddpdoctor {

// Runs real Gloo on every rank, over each mesh of the plan in turn. Nothing where there are too many ranks.
std::optional<GlooRun> try_gloo(Inquiry& inquiry, const AddressPlan& plan);

}  // namespace ddpdoctor
