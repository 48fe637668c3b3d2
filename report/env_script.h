#pragma once

#include "diagnosis/finding.h"

namespace ddpdoctor {

// "export A=1; unset B"
std::string shell_commands(const Changes& changes);

// One POSIX shell script for all nodes, which applies each node's own variable fixes when it is sourced there.
std::string env_script(const Roster& roster, const Findings& findings);

}  // namespace ddpdoctor
