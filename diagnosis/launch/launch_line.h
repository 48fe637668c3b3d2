#pragma once

#include "facts/launch/roster.h"

namespace ddpdoctor {

// The shell line that starts the job's process number `index` of `count` with this launch's settings.
std::string launch_line(const Launch& launch, int index, int count);

}  // namespace ddpdoctor
