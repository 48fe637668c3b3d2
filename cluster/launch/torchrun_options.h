// The values that torchrun takes for its options, whether or not they bear on who meets whom.
#pragma once

#include "cluster/launch/settings.h"

namespace ddpdoctor {

// The variable that stands in for a flag of torchrun's.
std::string variable_for(std::string_view flag);

// torchrun converts every use of a flag, even one that a later use overrides. Throws UsageError.
void require_convertible(const std::string& flag, const std::string& value);

// Whether a flag without a value is given, or its variable is a number other than 0.
bool is_switched_on(const Settings& settings, const std::string& flag);

// Rejects what torchrun would, among the options that read_torchrun() doesn't read.
void check_other_options(Settings& settings);

}  // namespace ddpdoctor
