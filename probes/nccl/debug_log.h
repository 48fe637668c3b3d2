// NCCL's debug log, which is the only place where it says what it chose.
#pragma once

#include <optional>
#include <vector>

#include "facts/ranks/ranks.h"
#include "predict/nccl_interfaces.h"

namespace ddpdoctor {

// In a child, before NCCL is loaded: sends the log to the child's output, whatever the conf files say. It also switches
// RAS off, whose port a job on this host needs.
void capture_nccl_log();

// The entry of `listed` that the log names for the bootstrap.
std::optional<NetDevice> bootstrap_in(std::string_view log, const std::vector<ListedAddress>& listed);

// "P2P", "SHM", "IB", "sockets" or a plugin's name, for each kind of connection that was made.
Strings transports_in(std::string_view log);

// Without the member and the rank.
RankRoutes routes_in(std::string_view log);

// The first dozen. Of those that differ only in their numbers, as one for each device does, only the first.
Strings warnings_in(std::string_view log);

}  // namespace ddpdoctor
