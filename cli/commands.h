#pragma once

#include "cli/presenter.h"

namespace ddpdoctor {

// Each throws UsageError before anything is sent.

// Runs this process as one member of a group.
ExitCode group_command(const Arguments& arguments, const Environment& environment);
// Starts the members over ssh, and shows what they found. `words` is the command line.
ExitCode ssh_start(const Arguments& arguments, const Strings& words, const Environment& environment);
// Runs as a member that ssh_start() has started.
ExitCode remote_member();

ExitCode explain_command(const Arguments& arguments, const Environment& environment);
ExitCode report_command(const Arguments& arguments, const Environment& environment);

}  // namespace ddpdoctor
