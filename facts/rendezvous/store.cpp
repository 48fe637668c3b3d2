#include "facts/rendezvous/store.h"

#include <algorithm>
#include <utility>

#include "system/containers.h"

namespace ddpdoctor {

bool borrows_a_store(const Roster& roster, const StoreTrial& trial) {
  const auto& launch = roster.at(trial.server).launch;
  const auto& holder = trial.port.holder;
  return launch.launcher == Launcher::torchrun_c10d && launch.is_host != true && holder && holder->listening &&
         holder->is_torchrun;
}

bool arrived(const Roster& roster, const StoreTrial& trial, Position member) {
  const ConnectAttempt* connection = trial.reaches.at(member).decisive();
  if (connection == nullptr) return false;
  const auto& server = roster.at(trial.server);
  if (server.launch.agent_store || borrows_a_store(roster, trial)) return connection->contact == Contact::opened;
  if (connection->contact != Contact::greeted) return false;
  if (connection->answered_by == server.id) return true;
  const auto answerer = position_of(roster, connection->answered_by);
  return answerer && roster[*answerer].node == server.node;
}

bool passed(const Roster& roster, const StoreTrial& trial) {
  for (Position member = 0; member < roster.size(); ++member) {
    if (!arrived(roster, trial, member)) return false;
  }
  return true;
}

std::optional<Position> store_server(const Roster& roster) {
  if (roster.size() == 1 && expected_count(roster) == 1) return 0;
  const auto indexes = repaired_indexes(roster);
  const auto first = static_cast<Position>(std::ranges::find(indexes, 0) - indexes.begin());
  const auto& chosen = roster.at(first);
  if (!chosen.launch.is_numbered() || !chosen.launch.index.value) {
    const bool master_answered = std::ranges::any_of(roster, [](const Member& m) { return !m.master_led_to.empty(); });
    return master_answered ? std::optional(first) : std::nullopt;
  }
  const bool everyone_came = std::cmp_greater_equal(roster.size(), expected_count(roster).value_or(0));
  if (chosen.launch.index.value != 0 && !everyone_came) return std::nullopt;
  return first;
}

std::string published_name(const Member& member, const Profile& profile) {
  if (!member.launch.local_addr.value.empty()) return member.launch.local_addr.value;
  return profile.fqdn.empty() ? member.host.hostname : profile.fqdn;
}

}  // namespace ddpdoctor
