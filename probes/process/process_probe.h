// Watches the ranks on this node through /proc. It signals and connects to none of them.
#pragma once

#include "facts/process/process.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

class ProcessProbe {
 public:
  // It takes `interval`, and at most `limit` more. `done` may destroy the probe.
  ProcessProbe(EventLoop& loop, Duration interval, Duration limit, std::function<void(ProcessList)> done);

 private:
  ChildTask<ProcessList> task_;
};

}  // namespace ddpdoctor
