#pragma once

#include "cli/arguments.h"

namespace ddpdoctor {

enum class ExitCode : std::uint8_t { passed = 0, failed = 1, unusable = 2, incomplete = 3 };

// Throws UsageError before anything is sent.
ExitCode check_command(const Arguments& arguments, const Environment& environment);

}  // namespace ddpdoctor
