#pragma once

#include "cli/arguments.h"
#include "cluster/launch/read_launch.h"
#include "session/session.h"

namespace ddpdoctor {

// How the command line and the variables launch the job. Throws UsageError.
Launch launch_from(const Arguments& arguments, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher = {});

// Looks at this host and at the files that were named. Throws UsageError.
CheckOptions options_from(const Arguments& arguments, const Environment& environment);

}  // namespace ddpdoctor
