#pragma once

#include "facts/host/host.h"
#include "facts/launch/launch.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// Makes only the lookups that the job would make. `done` may destroy the probe.
class ProfileProbe {
 public:
  ProfileProbe(EventLoop& loop, const Host& host, const Launch& launch, Duration limit,
               std::function<void(Profile)> done);

 private:
  Timer at_once_;
  std::optional<ChildTask<Profile>> task_;
};

}  // namespace ddpdoctor
