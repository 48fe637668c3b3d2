#include "facts/launch/roster.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <climits>
#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// The members on the node that the master address leads to.
std::vector<Position> on_master_node(const Roster& roster) {
  std::map<std::string, int> votes;
  for (const auto& member : roster) {
    if (!member.master_led_to.empty()) ++votes[member.master_led_to];
  }
  if (votes.empty()) return {};
  const auto winner = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  const auto master = position_of(roster, winner->first);
  std::vector<Position> found;
  for (Position i = 0; master && i < roster.size(); ++i) {
    if (roster[i].node == roster[*master].node) found.push_back(i);
  }
  return found;
}

bool is_counted_from_one(const Roster& roster) {
  int next = 1;
  return std::ranges::all_of(roster, [&](const Member& member) { return member.launch.index.value == next++; });
}

// Lightning and mp.spawn have their counts in the script.
std::optional<int> implied_count(const Roster& roster) {
  if (roster.empty() || roster.front().launch.launcher != Launcher::nodes) return std::nullopt;
  const auto size = static_cast<int>(roster.size());
  const auto world_size = roster.front().launch.world_size;
  if (world_size == size || (size > 1 && world_size == total_ranks(roster))) return size;
  int highest = 0;
  for (const auto& member : roster) highest = std::max(highest, member.launch.index.value.value_or(0));
  if (highest < size) return std::nullopt;
  return std::min(highest, static_cast<int>(limits::members) - 1) + 1;
}

}  // namespace

Roster arranged(Roster members) {
  std::ranges::sort(members, [](const Member& a, const Member& b) {
    const auto index = [](const Member& member) { return member.launch.index.value.value_or(INT_MAX); };
    if (index(a) != index(b)) return index(a) < index(b);
    if (a.host.hostname != b.host.hostname) return natural_less(a.host.hostname, b.host.hostname);
    return std::pair(a.host.usable_addresses(), a.id) < std::pair(b.host.usable_addresses(), b.id);
  });
  std::map<std::string, std::string> name_by_identity;
  std::set<std::string> taken;
  for (auto& member : members) {
    auto& name = name_by_identity[member.host.identity];
    if (name.empty()) {
      const auto base = member.host.hostname.empty() ? "unnamed" : member.host.hostname;
      name = base;
      for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}#{}", base, copy);
    }
    member.node = name;
  }
  return members;
}

std::optional<Position> position_of(const Roster& roster, std::string_view id) {
  const auto found = std::ranges::find(roster, id, &Member::id);
  if (found == roster.end()) return std::nullopt;
  return static_cast<Position>(found - roster.begin());
}

Positions everyone(const Roster& roster) {
  Positions all(roster.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Strings node_names(const Roster& roster) {
  Strings names;
  std::set<std::string_view> seen;
  for (const auto& member : roster) {
    if (seen.insert(member.node).second) names.push_back(member.node);
  }
  return names;
}

bool has_address(const Roster& roster, const IpAddress& address) {
  return std::ranges::any_of(roster, [&](const Member& member) {
    return member.host.interface_with(address) != nullptr || member.control_address == address;
  });
}

int total_ranks(const Roster& roster) {
  return std::accumulate(roster.begin(), roster.end(), 0,
                         [](int sum, const Member& member) { return sum + member.launch.local_ranks; });
}

std::optional<int> expected_count(const Roster& roster) {
  std::map<int, int> votes;
  for (const auto& member : roster) {
    if (const auto count = member.launch.count.value) ++votes[*count];
  }
  if (votes.empty()) return implied_count(roster);
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return std::pair(vote.second, vote.first); })
      ->first;
}

bool has_quorum(const Roster& roster) {
  const auto count = expected_count(roster);
  return count && std::cmp_greater_equal(roster.size(), roster.front().launch.least_count.value_or(*count));
}

std::set<int> absent_indexes(const Roster& roster) {
  std::set<int> absent;
  const int count = expected_count(roster).value_or(0);
  for (int index = 0; index < count; ++index) absent.insert(absent.end(), index);
  for (const auto& member : roster) absent.erase(member.launch.index.value.value_or(-1));
  return absent;
}

bool is_numbered_correctly(const Roster& roster) {
  const auto size = static_cast<int>(roster.size());
  std::set<int> indexes;
  return std::ranges::all_of(roster, [&](const Member& member) {
    const auto& launch = member.launch;
    if (launch.count.value.value_or(size) != size) return false;
    const int index = launch.index.value.value_or(-1);
    return !launch.is_numbered() || (index >= 0 && index < size && indexes.insert(index).second);
  });
}

std::vector<int> repaired_indexes(const Roster& roster) {
  const auto size = static_cast<int>(roster.size());
  std::vector<int> indexes(roster.size(), -1);
  auto order = on_master_node(roster);
  if (is_counted_from_one(roster) && (order.empty() || order.front() == 0)) {
    std::iota(indexes.begin(), indexes.end(), 0);
    return indexes;
  }
  std::set<int> unused;
  for (int index = 0; index < size; ++index) unused.insert(index);
  // Index 0 belongs on the master's node, so that node wins a tie for it, or takes it if nobody has it.
  const bool zero_is_claimed = std::ranges::any_of(roster, [](const Member& m) { return m.launch.index.value == 0; });
  if (!zero_is_claimed && !order.empty()) indexes[order.front()] = unused.extract(0).value();
  for (Position i = 0; i < roster.size(); ++i) order.push_back(i);
  for (const auto i : order) {
    const int own = roster[i].launch.index.value.value_or(-1);
    if (indexes[i] < 0 && unused.erase(own) > 0) indexes[i] = own;
  }
  for (const auto i : order) {
    if (indexes[i] < 0) indexes[i] = unused.extract(unused.begin()).value();
  }
  return indexes;
}

std::vector<int> first_ranks(const Roster& roster) {
  const auto indexes = repaired_indexes(roster);
  std::vector<Position> by_index(roster.size());
  for (Position i = 0; i < roster.size(); ++i) by_index[static_cast<std::size_t>(indexes[i])] = i;
  std::vector<int> ranks(roster.size());
  int next = 0;
  for (const auto i : by_index) ranks[i] = std::exchange(next, next + roster[i].launch.local_ranks);
  return ranks;
}

bool is_plausible(const Member& member) {
  constexpr std::size_t longest_hostname = 255;
  const auto& launch = member.launch;
  const auto modest = [](const Interface& interface) { return interface.addresses.size() <= limits::addresses; };
  const int count = launch.count.value.value_or(1);
  const auto& ports = member.host.rdma.ports;
  const auto is_sound = [](const RdmaPort& port) {
    return port.gids.size() <= limits::gids && port.mtu >= 0 && port.mtu <= 1 << 16;
  };
  if (std::cmp_greater(member.host.cuda.gpus.size(), limits::ranks_a_node) || ports.size() > limits::rdma_ports ||
      !std::ranges::all_of(ports, is_sound)) {
    return false;
  }
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  return is_random_id(member.id) && launch.command.size() <= 32 && std::ranges::all_of(launch.command, is_letter) &&
         (!launch.sweep || is_within_limits(*launch.sweep)) &&
         (!launch.training || is_within_limits(*launch.training)) && member.host.hostname.size() <= longest_hostname &&
         member.host.interfaces.size() <= limits::interfaces && std::ranges::all_of(member.host.interfaces, modest) &&
         launch.local_ranks >= 1 && launch.local_ranks <= limits::ranks_a_node && count >= 1 &&
         std::cmp_less_equal(count, limits::members);
}

}  // namespace ddpdoctor
