#pragma once

#include "facts/rendezvous/store.h"

namespace ddpdoctor {

// Who has a TCP port on this host, from /proc. Reading another process can block: call it in a child.
std::optional<PortHolder> find_port_holder(Port port);

}  // namespace ddpdoctor
