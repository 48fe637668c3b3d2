#include "probes/network/profile.h"

#include "predict/gloo_addresses.h"
#include "probes/network/lookup.h"
#include "system/network/socket.h"

namespace ddpdoctor {

ProfileProbe::ProfileProbe(EventLoop& loop, const Host& host, const Launch& launch, Duration limit,
                           std::function<void(Profile)> done)
    : at_once_(loop) {
  const auto names = gloo_interface_names(value_of(launch.variables, "GLOO_SOCKET_IFNAME"));
  const bool c10d = launch.launcher == Launcher::torchrun_c10d;
  const auto finish = [=, done = std::move(done)](Profile profile) {
    profile.gloo = names.empty() ? choose_by_hostname(host, profile.own_name.value_or(Lookup{}), can_bind)
                                 : choose_by_names(host, names);
    done(std::move(profile));
  };
  if (!names.empty() && !c10d) {
    at_once_.start(0ms, [finish] { finish({}); });
    return;
  }
  const auto look_up = [&] {
    const auto own_name = resolve(host.hostname);
    return Profile{.own_name = own_name, .fqdn = c10d ? fully_qualified_name(own_name) : ""};
  };
  task_.emplace(loop, limit, look_up, Profile{.own_name = timed_out_lookup(host.hostname, limit)}, finish);
}

}  // namespace ddpdoctor
