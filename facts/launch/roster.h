// Who is in the group. A member is one doctor process; members that share a host are one node.
#pragma once

#include <set>

#include "facts/host/host.h"
#include "facts/launch/launch.h"

namespace ddpdoctor {

struct Member {
  std::string id;
  std::string node;  // the hostname, made unique
  Host host;
  Launch launch;
  std::string master_led_to;                     // the id of the doctor that answered at this member's master address
  std::optional<IpAddress> control_address;      // its end of the control channel, as the other end saw it
  std::optional<IpAddress> outside_address;      // what others see or dial in place of its own, behind NAT
  std::optional<IpAddress> coordinator_address;  // as this member dialled it
  DDPDOCTOR_FIELDS(id, node, host, launch, master_led_to, control_address, outside_address,
                   coordinator_address NOT_STORED)

  // What a list of hosts to use or to leave out must call it.
  const std::string& listed_name() const { return launch.listed_as.empty() ? host.hostname : launch.listed_as; }
};

using Roster = std::vector<Member>;
using Position = std::size_t;  // in a Roster
using Positions = std::vector<Position>;

// Sorted by rank, then by name, with `node` filled in.
Roster arranged(Roster members);
std::optional<Position> position_of(const Roster& roster, std::string_view id);
Positions everyone(const Roster& roster);
Strings node_names(const Roster& roster);
bool has_address(const Roster& roster, const IpAddress& address);
int total_ranks(const Roster& roster);

// The count that most members state; the larger where that is tied. If none does, what their numbers imply.
std::optional<int> expected_count(const Roster& roster);
// Whether a count is stated and enough have come for the job to start.
bool has_quorum(const Roster& roster);
// The indexes below the expected count that no member has.
std::set<int> absent_indexes(const Roster& roster);
// Whether every index is taken exactly once and all agree on the count.
bool is_numbered_correctly(const Roster& roster);
// An index for each member, from 0 up without gaps, that keeps as many of their own as it can.
std::vector<int> repaired_indexes(const Roster& roster);
// The global rank of each member's first local rank, by the repaired indexes.
std::vector<int> first_ranks(const Roster& roster);

// Whether a member that a peer described is within the stated limits.
bool is_plausible(const Member& member);

}  // namespace ddpdoctor
