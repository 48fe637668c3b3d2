// The connections that Gloo will make between nodes, and what came of trying them.
#pragma once

#include "facts/contact.h"
#include "facts/roster.h"

namespace ddpdoctor {

// The devices of each member, in roster order.
using AddressPlan = std::vector<std::vector<Device>>;

struct Path {
  Position from = 0;
  Position to = 0;
  IpAddress from_address;
  IpAddress to_address;
  DDPDOCTOR_FIELDS(from, to, from_address, to_address)

  // Gloo opens one connection a pair: the greater address dials. The reverse path only shows whether that is luck.
  bool is_dialled() const { return from_address.bytes >= to_address.bytes; }
  auto operator<=>(const Path&) const = default;
};

// leads_home: the address means the dialling host itself, so nothing was sent. cannot_listen: the far end can't bind
// its address. not_connected: see the knock. wrong_host: a doctor answered, but not that one. broken: reset or closed
// in mid-transfer. too_slow: full-sized packets pass, but not the whole payload in time.
DDPDOCTOR_ENUM(PathOutcome, not_connected, passed, leads_home, cannot_listen, wrong_host, stalled, broken, corrupted,
               too_slow, dropped_when_idle)

struct PathResult {
  PathOutcome outcome = PathOutcome::not_connected;
  Knock knock;
  bool on_return = false;  // the data was flowing back to the dialler
  std::uint32_t first_bad_byte = 0;
  int mtu = 0;          // what the dialler believed
  int passing_mtu = 0;  // after a stall, the largest smaller packet size that got through
  std::string error;
  DDPDOCTOR_FIELDS(outcome, knock, on_return, first_bad_byte, mtu, passing_mtu, error)
};

struct PathFault {
  Path path;
  PathResult result;
  DDPDOCTOR_FIELDS(path, result)

  bool was_not_tried() const {
    return result.outcome == PathOutcome::not_connected && result.knock.contact == Contact::not_tried;
  }
  bool breaks_the_job() const {
    if (was_not_tried()) return false;
    return result.outcome == PathOutcome::corrupted || (path.is_dialled() && result.outcome != PathOutcome::too_slow);
  }
};

// Every path of paths_of(plan) was tried; those that are not among the faults passed.
struct Survey {
  AddressPlan plan;
  std::vector<PathFault> faults;
  DDPDOCTOR_FIELDS(plan, faults)
};

// Both directions of each pair that shares a mesh and an address family, once for each node and address.
std::vector<Path> paths_of(const Roster& roster, const AddressPlan& plan);
bool leads_home(const Roster& roster, const Path& path);
// Whether Gloo would form its meshes, if only by luck.
bool job_can_connect(const Survey& survey);
// Whether Gloo would only time out on a path that works slowly, and so show a fault that the job doesn't have.
bool is_too_slow(const Survey& survey);

// cut_off: a connection broke, which is also what a peer's own failure looks like.
DDPDOCTOR_ENUM(RankFault, error, timeout, wrong_value, crashed, stalled, cut_off)

constexpr std::string_view opening_step = "opening its device";

struct RankFailure {
  int rank = 0;
  RankFault fault = RankFault::error;
  std::string step;
  std::string message;
  Position member = 0;
  DDPDOCTOR_FIELDS(rank, fault, step, message, member)

  bool ends_the_rank() const { return fault != RankFault::wrong_value; }
};

// A validated broadcast and allreduce in real Gloo.
struct GlooRun {
  int ranks = 0;
  std::vector<RankFailure> failures;
  std::uint64_t timed_bytes = 0;
  Rate bus_bandwidth;
  DDPDOCTOR_FIELDS(ranks, failures, timed_bytes, bus_bandwidth)
};

struct AddressTrial {
  Survey survey;
  std::optional<GlooRun> gloo;  // run only where the paths allow it
  DDPDOCTOR_FIELDS(survey, gloo)

  bool gloo_passed() const { return gloo && gloo->failures.empty(); }
};

}  // namespace ddpdoctor
