#pragma once

#include "facts/host/host.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// These three block for as long as the resolver likes: call them in a child process.
Lookup resolve(const std::string& name);
// Times the search for an address's name, as c10d makes it for each of its sockets.
Lookup look_up_name(const IpAddress& address);
// What Python's socket.getfqdn() gives, from the lookup of this host's own name.
std::string fully_qualified_name(const Lookup& own_name);

// A lookup with a deadline. `done` may destroy it.
class NameLookup {
 public:
  NameLookup(EventLoop& loop, const std::string& name, Duration limit, std::function<void(Lookup)> done);

 private:
  Timer literal_;
  std::optional<ChildTask<Lookup>> task_;
};

Lookup timed_out_lookup(const std::string& name, Duration limit);

}  // namespace ddpdoctor
