#pragma once

#include "facts/job/job_view.h"
#include "probes/job/job_command.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

struct JobProbe : ChildTask<JobView> {
  // `limit` is for each of the interpreter, the paths and the other processes. `done` may destroy the probe.
  JobProbe(EventLoop& loop, const JobCommand& command, Duration limit, std::function<void(JobView)> done);
};

}  // namespace ddpdoctor
