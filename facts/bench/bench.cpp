#include "facts/bench/bench.h"

#include <algorithm>

#include "facts/limits.h"

namespace ddpdoctor {

Rate usual_rate(std::vector<Hop> hops) {
  std::ranges::sort(hops, {}, &Hop::rate);
  return hops.at(hops.size() == 3 ? 2 : hops.size() / 2).rate;
}

std::vector<Hop> slow_hops(std::vector<Hop> hops) {
  if (hops.empty()) return {};
  std::erase_if(hops, [least = usual_rate(hops) * 0.5](const Hop& hop) { return hop.rate >= least; });
  return hops;
}

const Sweep* agreed_sweep(const Roster& roster) {
  const auto& sweep = roster.front().launch.sweep;
  if (!sweep) return nullptr;
  const auto settings = settings_of(*sweep);
  const auto agrees = [&](const Member& member) {
    return member.launch.sweep && settings_of(*member.launch.sweep) == settings;
  };
  const int ranks = total_ranks(roster);
  return std::ranges::all_of(roster, agrees) && sweep->root < ranks && steps_of(*sweep, ranks, limits::message)
             ? &*sweep
             : nullptr;
}

std::vector<Step> planned_steps(const Roster& roster, const BenchFacts& bench) {
  const Sweep* sweep = agreed_sweep(roster);
  if (sweep == nullptr) return {};
  return steps_of(*sweep, total_ranks(roster), bench.memory ? bench.memory->largest_size : limits::message)
      .value_or(std::vector<Step>{});
}

std::vector<Position> members_by_rank(const Roster& roster) {
  std::vector<Position> members(static_cast<std::size_t>(total_ranks(roster)));
  const auto first = first_ranks(roster);
  for (Position i = 0; i < roster.size(); ++i) std::fill_n(members.begin() + first[i], roster[i].launch.local_ranks, i);
  return members;
}

}  // namespace ddpdoctor
