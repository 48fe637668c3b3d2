#pragma once

#include "cluster/launch/settings.h"
#include "facts/host/host.h"

namespace ddpdoctor {

// Fills in the launch as torchrun would from its flags and PET_ variables.
void read_torchrun(Settings& settings, const Host& host, Launch& launch);

// These two also serve --master.
void read_node_count(Settings& settings, Launch& launch);
void read_ranks_a_node(Settings& settings, const Host& host, Launch& launch);

}  // namespace ddpdoctor
