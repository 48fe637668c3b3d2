#pragma once

#include "system/text.h"

namespace ddpdoctor {

// The fields of /proc/PID/stat from the state on; none where the process is gone or hidden.
Strings process_stat(std::string_view pid);

}  // namespace ddpdoctor
