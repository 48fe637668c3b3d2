#include "facts/bench/bench.h"

#include <algorithm>

#include "facts/limits.h"

namespace ddpdoctor {

std::vector<Hop> best_hops(const BenchFacts& bench) {
  auto hops = bench.hops;
  for (const auto& again : bench.retests) {
    auto* hop = first_where(hops, [&](const Hop& each) { return each.from == again.from && each.to == again.to; });
    if (hop != nullptr) hop->rate = std::max(hop->rate, again.rate);
  }
  return hops;
}

int sweep_ranks(const Roster& roster) {
  const auto& sweep = roster.front().launch.sweep;
  return sweep ? static_cast<int>(sweep->split.group_of(0, total_ranks(roster)).size()) : total_ranks(roster);
}

const Sweep* agreed_sweep(const Roster& roster) {
  const auto& sweep = roster.front().launch.sweep;
  if (!sweep) return nullptr;
  const auto settings = settings_of(*sweep);
  const auto agrees = [&](const Member& member) {
    return member.launch.sweep && settings_of(*member.launch.sweep) == settings;
  };
  const int ranks = sweep_ranks(roster);
  const int last_root = sweep->root == every_root ? ranks - 1 : sweep->root;
  return std::ranges::all_of(roster, agrees) && last_root < sweep->split.smallest_group(total_ranks(roster)) &&
                 steps_of(*sweep, ranks, limits::message)
             ? &*sweep
             : nullptr;
}

std::vector<Step> planned_steps(const Roster& roster, const BenchFacts& bench) {
  const Sweep* sweep = agreed_sweep(roster);
  if (sweep == nullptr) return {};
  return steps_of(*sweep, sweep_ranks(roster), bench.memory ? bench.memory->largest_size : limits::message)
      .value_or(std::vector<Step>{});
}

std::vector<Position> members_by_rank(const Roster& roster) {
  std::vector<Position> members(static_cast<std::size_t>(total_ranks(roster)));
  const auto first = first_ranks(roster);
  for (Position i = 0; i < roster.size(); ++i) std::fill_n(members.begin() + first[i], roster[i].launch.local_ranks, i);
  return members;
}

std::vector<std::vector<int>> ranks_by_node(const Roster& roster) {
  std::vector<std::vector<int>> nodes;
  std::map<std::string_view, std::size_t> numbers;
  for (int rank = 0; const auto member : members_by_rank(roster)) {
    const auto [entry, is_new] = numbers.try_emplace(roster[member].node, nodes.size());
    if (is_new) nodes.emplace_back();
    nodes[entry->second].push_back(rank++);
  }
  return nodes;
}

}  // namespace ddpdoctor
