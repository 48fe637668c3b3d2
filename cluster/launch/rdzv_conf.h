#pragma once

#include "cluster/launch/settings.h"

namespace ddpdoctor {

// Reads --rdzv-conf as the launch's kind of rendezvous does, and returns whether it puts c10d's store in a file.
bool read_rdzv_conf(Settings& settings, Launch& launch);

}  // namespace ddpdoctor
