#include "facts/launch/absence.h"

#include <algorithm>

namespace ddpdoctor {
namespace {

void forget_rendezvous(Launch& launch) {
  launch.host = {};
  launch.meeting_host.clear();
  launch.store_file.clear();
  if (launch.launcher == Launcher::torchrun_c10d) launch.launcher = Launcher::assigned;
}

}  // namespace

Roster closed_up(Roster remaining, const std::vector<Dropout>& dropouts) {
  if (dropouts.empty()) return remaining;
  const auto gone = static_cast<int>(dropouts.size());
  for (auto& member : remaining) {
    auto& launch = member.launch;
    forget_rendezvous(launch);  // the master may be among those who left
    for (auto* count : {&launch.count.value, &launch.least_count}) {
      if (*count) *count = std::max(**count - gone, 1);
    }
    auto& index = launch.index.value;
    const auto came_before = [&](const Dropout& each) { return each.index && each.index < index; };
    if (index) *index -= static_cast<int>(std::ranges::count_if(dropouts, came_before));
  }
  return remaining;
}

Roster subgroup(const Roster& roster, const Positions& members) {
  Roster group;
  for (const auto i : members) {
    auto& launch = group.emplace_back(roster[i]).launch;
    forget_rendezvous(launch);
    launch.index.value = static_cast<int>(group.size()) - 1;
    launch.count.value = static_cast<int>(members.size());
    launch.least_count.reset();
  }
  return group;
}

}  // namespace ddpdoctor
