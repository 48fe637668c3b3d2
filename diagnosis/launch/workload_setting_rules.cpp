
#include "diagnosis/launch/rules.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

Strings asked_of(const Member& member) {
  const auto& launch = member.launch;
  if (launch.smoke) return settings_of(*launch.smoke);
  return launch.sweep      ? settings_of(*launch.sweep)
         : launch.training ? settings_of(*launch.training)
                           : Strings{launch.command};
}

Findings differences(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  std::vector<std::optional<std::string>> asked;
  for (const auto& member : roster) asked.emplace_back(join(asked_of(member), "\n"));
  const auto [usual_text, dissenters] = disagreement(asked, asked[facts.coordinator].value_or(""));
  if (dissenters.empty()) return {};
  const auto usual = split(usual_text, '\n');
  Finding finding{.code = Code::collective_mismatch,
                  .nodes = names_at(roster, dissenters),
                  .fix = {.text = "Give every rank the same command and flags."}};
  finding.summary = fmt::format("The doctor on {} was asked for a different {} than the others, so nothing was tested",
                                host_list(finding.nodes), facts.launch().sweep ? "sweep" : "run");
  for (const auto member : dissenters) {
    const auto own = asked_of(roster[member]);
    // Flags compare only within one command.
    const auto comparable = own.size() == usual.size() ? own.size() : 1;
    for (std::size_t i = 0; i < comparable; ++i) {
      if (own[i] != usual[i])
        add_unique(finding.evidence,
                   fmt::format("{} has `{}`, and the others `{}`", roster[member].node, own[i], usual[i]));
    }
  }
  return {finding};
}

}  // namespace

Findings workload_setting_findings(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  if (auto found = differences(facts); !found.empty()) return found;
  const auto& sweep = roster.front().launch.sweep;
  const bool may_be_everyone = expected_count(roster) ? has_quorum(roster) : roster.size() > 1;
  if (roster.front().launch.training) return data_findings(facts, may_be_everyone);
  if (!sweep || !may_be_everyone || agreed_sweep(roster) != nullptr) return {};
  const int ranks = total_ranks(roster);
  if (sweep->root >= ranks) {
    return {
        {.code = Code::invalid_sweep,
         .summary = fmt::format("The root is rank {}, but the group has only ranks 0 to {}", sweep->root, ranks - 1),
         .fix = {.text = "Give -r a rank in that range."}}};
  }
  return {{.code = Code::invalid_sweep,
           .summary = fmt::format("On {} ranks the sweep has more than {} rows", ranks, limits::rows),
           .fix = {.text = "Ask for fewer roots, sizes, types or operations."}}};
}

}  // namespace ddpdoctor
