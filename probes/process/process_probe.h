// Watches the ranks on this node through /proc. It signals and connects to none of them.
#pragma once

#include "facts/process/process.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

struct ProcessProbe : ChildTask<ProcessList> {
  // It takes `interval`, and at most `limit` more. `done` may destroy the probe.
  ProcessProbe(EventLoop& loop, Duration interval, Duration limit, std::function<void(ProcessList)> done);
};

// Python stacks by py-spy, which reads a process's memory without pausing it.
bool has_py_spy(Instant deadline);
// Sets the stack of the main thread, or why there is none.
void read_stack(JobProcess& process, Instant deadline);

}  // namespace ddpdoctor
