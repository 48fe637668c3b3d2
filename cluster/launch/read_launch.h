#pragma once

#include <functional>

#include "cluster/launch/scheduler.h"
#include "cluster/launch/settings.h"
#include "facts/host/host.h"

namespace ddpdoctor {

// Asks the launcher for what its variables leave out, and fills in as much as it says.
using AskLauncher = std::function<void(Placement&)>;

// A check rehearses the job's launch, so torchrun's flags mean just what they do to torchrun. The other commands are
// about the nodes, and take from any launcher what those flags leave open.
enum class Subject : std::uint8_t { launch, nodes };

// How the processes are numbered and find each other. scheduled: by srun, mpirun or their like.
DDPDOCTOR_ENUM(Style, alone, assigned, ranks, nodes, scheduled, torchrun)

// Works out how the job is launched. Flags win over variables, and tell the style unless the job's command does. Throws
// UsageError for a flag that can't be used.
Launch read_launch(const JobFlags& flags, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher = {}, Subject subject = Subject::launch,
                   std::optional<Style> known_style = {});

}  // namespace ddpdoctor
