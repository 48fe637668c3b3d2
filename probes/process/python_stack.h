// Python stacks by py-spy, which reads a process's memory without pausing it.
#pragma once

#include "facts/process/process.h"

namespace ddpdoctor {

bool has_py_spy(Instant deadline);
// Sets the stack of the main thread, or why there is none.
void read_stack(JobProcess& process, Instant deadline);

}  // namespace ddpdoctor
