#pragma once

#include "cluster/launch/settings.h"
#include "facts/host/host.h"

namespace ddpdoctor {

// Fills in the launch as torchrun would from its flags and PET_ variables.
void read_torchrun(Settings& settings, const Host& host, Launch& launch);

// These two also serve --master.
void read_node_count(Settings& settings, Launch& launch);
void read_ranks_a_node(Settings& settings, const Host& host, Launch& launch);

// Reads --rdzv-conf as the launch's kind of rendezvous does, and returns whether it puts c10d's store in a file.
bool read_rdzv_conf(Settings& settings, Launch& launch);

// The values that torchrun takes for its options, whether or not they bear on who meets whom.
// The variable that stands in for a flag of torchrun's.
std::string variable_for(std::string_view flag);

// torchrun converts every use of a flag, even one that a later use overrides. Throws UsageError.
void require_convertible(const std::string& flag, const std::string& value);

// Whether a flag without a value is given, or its variable is a number other than 0.
bool is_switched_on(const Settings& settings, const std::string& flag);

// Rejects what torchrun would, among the options that read_torchrun() doesn't read.
void check_other_options(Settings& settings);

}  // namespace ddpdoctor
