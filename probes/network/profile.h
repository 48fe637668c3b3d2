// Which interface and address PyTorch's Gloo will advertise on this host.
#pragma once

#include "facts/host/host.h"
#include "facts/launch/launch.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// The names in GLOO_SOCKET_IFNAME as PyTorch reads them; none where it ignores the value.
Strings gloo_interface_names(std::string_view value);

GlooChoice choose_by_names(const Host& host, const Strings& names);
GlooChoice choose_by_hostname(const Host& host, const Lookup& own_name,
                              const std::function<bool(const IpAddress&)>& bindable);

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
