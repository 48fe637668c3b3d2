// NCCL's settings, read as NCCL reads them: slips and all, since they decide what the job does.
#pragma once

#include <string>

#include "facts/nccl/nccl.h"

namespace ddpdoctor {

// Adds the lines of one file to those that `view` has, which win, and notes what NCCL will misread.
void read_nccl_conf(const std::string& path, std::string_view text, NcclView& view);

// The environment, then the user's file, then the system's, as `view.job_version` reads them. A file system or the
// lookup of the home folder can hang: call it in a child.
void read_nccl_settings(const Environment& environment, NcclView& view);

}  // namespace ddpdoctor
