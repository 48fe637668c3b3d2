#pragma once

#include "cluster/launch/settings.h"
#include "facts/train/training.h"

namespace ddpdoctor {

// `flags` are by their long names. Throws UsageError.
Training read_training(const JobFlags& flags);

}  // namespace ddpdoctor
