#pragma once

#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

// What a program writes to standard output and error by the deadline; nothing where it can't be run.
std::string output_of(const Strings& command, Instant deadline);

}  // namespace ddpdoctor
