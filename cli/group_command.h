#pragma once

#include "cli/arguments.h"

namespace ddpdoctor {

enum class ExitCode : std::uint8_t { passed = 0, failed = 1, unusable = 2, incomplete = 3 };

// Runs `check`, or `bench`, which is a check followed by a sweep. Throws UsageError before anything is sent.
ExitCode group_command(const Arguments& arguments, const Environment& environment);

}  // namespace ddpdoctor
