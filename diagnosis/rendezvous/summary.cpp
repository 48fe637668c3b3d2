
#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {

StageSummary rendezvous_stage(const ClusterFacts& facts) {
  const auto& [roster, exam] = std::tie(facts.roster, facts.exam);
  const auto nodes = count_of(node_names(roster).size(), "node");
  if (exam.profiles.empty()) return skipped("not reached");
  if (!facts.dropouts.empty()) return not_needed("not tested again after a node was lost");
  const auto any_timed_out = [](const std::optional<StoreTrial>& trial) {
    return trial && std::ranges::any_of(trial->reaches, [](const Reach& reach) { return reach.lookup.timed_out; });
  };
  if (any_timed_out(exam.store) || any_timed_out(exam.published)) return skipped("a name lookup did not end in time");
  if (!exam.file_views.empty()) {
    return {true, fmt::format("{}, looked at from {}", shown(roster.front().launch.store_file), nodes)};
  }
  if (const auto& trial = exam.store ? exam.store : exam.published) {
    const auto arrivals = positions_where(roster, [&](Position i) { return arrived(roster, *trial, i); });
    const auto& server = roster[trial->server];
    const auto* state = trial->port.listening ? "free" : server.launch.agent_store ? "torchrun's" : "not free";
    const auto port = fmt::format("port {} is {} on {}", trial->port.port, state, server.node);
    if (node_names(roster).size() == 1 || !(trial->port.listening || server.launch.agent_store)) return {true, port};
    return {true, fmt::format("{}, and reached from {} of {}", port, names_at(roster, arrivals).size(), nodes)};
  }
  const auto& launch = roster.front().launch;
  if (launch.has_master()) return skipped("needs a doctor on the master's node, as rank 0");
  return expected_count(roster) == 1 ? StageSummary{true, "a run on one node needs no fixed port"}
                                     : skipped("needs a master address");
}

}  // namespace ddpdoctor
