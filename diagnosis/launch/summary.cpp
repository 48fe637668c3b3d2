
#include "diagnosis/launch/rules.h"

namespace ddpdoctor {

StageSummary launch_stage(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  const auto& launch = facts.launch();
  const auto count = expected_count(roster);
  if (launch.launcher == Launcher::alone)
    return {true, launch.tool > Tool::python ? "this machine alone" : "no launcher settings: this machine alone"};
  const auto* noun = launch.launcher == Launcher::ranks ? "rank" : "node";
  if (!count) return {true, fmt::format("{} present; no count was given", count_of(roster.size(), noun))};
  // The count leaves out those that ssh could not start, and those that a smoke test went on without.
  const auto unstarted =
      std::ranges::count_if(facts.absentees, [](const Absentee& each) { return each.why < AbsenceReason::kept_out; });
  const auto wanted = static_cast<std::size_t>(*count + unstarted) + facts.dropouts.size();
  return {has_quorum(roster), fmt::format("{} of {} present", roster.size(), count_of(wanted, noun))};
}

}  // namespace ddpdoctor
