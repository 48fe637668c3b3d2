#pragma once

#include "cli/arguments.h"

namespace ddpdoctor {

// `flags` are by their long names. Throws UsageError.
Training read_training(const JobFlags& flags);

}  // namespace ddpdoctor
