#pragma once

#include "facts/store.h"

namespace ddpdoctor {

// Who has a TCP port on this host, from /proc. Reading another process can block: call it in a child.
std::optional<PortHolder> find_port_holder(Port port);

// "python train.py" from a /proc/PID/cmdline. Arguments are left out, since they can hold secrets.
std::string command_summary(std::string_view cmdline);
bool is_torchrun(const std::string& summary);

}  // namespace ddpdoctor
