#pragma once

#include "cli/arguments.h"
#include "cluster/launch/read_launch.h"
#include "probes/host/host.h"
#include "session/session.h"

namespace ddpdoctor {

// How the command line and the variables launch the job. Throws UsageError.
Launch launch_from(const Arguments& arguments, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher = {});

// The others wait one timeout for this doctor, so a driver or a disk that hangs may have only a part of it.
Instant deadline_to_join(const Arguments& arguments);

// The tasks of an srun that was typed in Slurm's interactive shell inherit that shell's variables.
Environment own_variables(Environment environment);

// Looks at this host and asks its launcher. Both throw UsageError.
SessionOptions options_from(const Arguments& arguments, const Environment& environment, Instant deadline,
                            decltype(inspect_host)& inspect_node = inspect_host);
// Looks at the data, and for a PyTorch to train with.
void add_training(Training training, Instant deadline, SessionOptions& options);

}  // namespace ddpdoctor
