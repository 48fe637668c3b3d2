// The connections that Gloo and NCCL will make between nodes, and what came of trying them.
#pragma once

#include "facts/launch/roster.h"
#include "facts/network/contact.h"
#include "facts/ranks/ranks.h"

namespace ddpdoctor {

// The devices of each member, in roster order.
using AddressPlan = std::vector<std::vector<NetDevice>>;

// nccl_spare: to another interface than the bootstrap's, which NCCL may or may not pick for data.
DDPDOCTOR_ENUM(PathUse, gloo, nccl, nccl_spare)

struct Path {
  Position from = 0;
  Position to = 0;
  IpAddress from_address;
  IpAddress to_address;
  PathUse use = PathUse::gloo;
  DDPDOCTOR_FIELDS(from, to, from_address, to_address, use)

  // Gloo opens one connection a pair: the greater address dials. The reverse path only shows whether that is luck.
  // NCCL's senders dial.
  bool is_dialled() const {
    return use == PathUse::gloo ? from_address.bytes >= to_address.bytes : use == PathUse::nccl;
  }
  auto operator<=>(const Path&) const = default;
};

// leads_home: the address means the dialling host itself, so nothing was sent. cannot_listen: the far end can't bind
// its address. not_connected: see the attempt. wrong_host: a doctor answered, but not that one. broken: reset or closed
// in mid-transfer. too_slow: full-sized packets pass, but not the whole payload in time.
DDPDOCTOR_ENUM(PathOutcome, not_connected, passed, leads_home, cannot_listen, wrong_host, stalled, broken, corrupted,
               too_slow, dropped_when_idle)

struct PathResult {
  PathOutcome outcome = PathOutcome::not_connected;
  ConnectAttempt connection;
  bool on_return = false;  // the data was flowing back to the dialler
  std::uint32_t first_bad_byte = 0;
  int mtu = 0;          // what the dialler believed
  int passing_mtu = 0;  // after a stall, the largest smaller packet size that got through
  std::string error;
  std::string leaves_by;  // the interface by which the job's packets would go this way
  DDPDOCTOR_FIELDS(outcome, connection STORED_AS(knock), on_return, first_bad_byte, mtu, passing_mtu, error,
                   leaves_by NOT_STORED)
};

struct PathFault {
  Path path;
  PathResult result;
  DDPDOCTOR_FIELDS(path, result)

  bool was_not_tried() const {
    return result.outcome == PathOutcome::not_connected && result.connection.contact == Contact::not_tried;
  }
  bool breaks_the_job() const {
    if (was_not_tried()) return false;
    return (result.outcome == PathOutcome::corrupted && path.use != PathUse::nccl_spare) ||
           (path.is_dialled() && result.outcome != PathOutcome::too_slow);
  }
};

// A path that leaves by another interface than the one that has its address.
struct Misroute {
  Path path;
  std::string interface;
  DDPDOCTOR_FIELDS(path, interface)
};

// Every path of paths_of() was tried; those that are not among the faults passed.
struct Survey {
  AddressPlan plan;
  std::vector<PathFault> faults;
  Backend backend = Backend::gloo;
  std::vector<Misroute> misroutes;  // the first of each member
  DDPDOCTOR_FIELDS(plan, faults, backend, misroutes)
};

struct AddressTrial {
  Survey survey;
  std::optional<GroupRun> gloo;  // run only where the paths allow it
  bool unsets_ifname = false;    // the addresses are those that Gloo takes without GLOO_SOCKET_IFNAME
  DDPDOCTOR_FIELDS(survey, gloo, unsets_ifname)

  bool gloo_passed() const { return gloo && gloo->failures.empty(); }
};

}  // namespace ddpdoctor
