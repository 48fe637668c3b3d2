#include "diagnosis/rules.h"

#include <fmt/format.h>

#include "system/phrases.h"

namespace ddpdoctor {

std::string gloo_proof(const GroupRun& run) {
  return fmt::format("broadcast and allreduce pass on {}", count_of(static_cast<std::size_t>(run.ranks), "rank"));
}

std::string store_proof(const Roster& roster, const StoreTrial& trial) {
  const auto nodes = node_names(roster).size();
  return fmt::format("{} the store on {}", nodes == 1 ? "this node reaches" : fmt::format("all {} nodes reach", nodes),
                     roster.at(trial.server).node);
}

std::optional<std::string> proof_of_launch(const RunFacts& facts) {
  const auto& exam = facts.exam;
  const auto works = [&](const std::optional<StoreTrial>& trial) { return trial && passed(facts.roster, *trial); };
  const bool store_works = facts.roster.front().launch.uses_tcp_store() ? works(exam.store) || works(exam.store_remedy)
                                                                        : file_store_findings(facts).empty();
  const bool some_absent = expected_count(facts.roster) && !has_quorum(facts.roster);
  if (!store_works || some_absent || !exam.gloo_passed()) return std::nullopt;
  return gloo_proof({.ranks = total_ranks(facts.roster)});
}

std::string master_advice(const Member& member) {
  Strings choices;
  for (const auto& address : member.host.usable_addresses()) {
    choices.push_back(fmt::format("{} ({})", address.text(), member.host.interface_with(address)->name));
  }
  return fmt::format("The master address must be that of the node that runs rank 0. If that is {}, it has {}.",
                     member.node,
                     choices.empty() ? "only 127.0.0.1, which serves a job on one machine" : list_of(choices));
}

}  // namespace ddpdoctor
