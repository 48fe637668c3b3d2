#include <fmt/format.h>

#include "diagnosis/blame.h"
#include "diagnosis/rules.h"
#include "facts/limits.h"
#include "system/phrases.h"

namespace ddpdoctor {
namespace {

Strings asked_of(const Member& member) {
  return member.launch.sweep ? settings_of(*member.launch.sweep) : Strings{"check"};
}

Findings differences(const RunFacts& facts) {
  const auto& roster = facts.roster;
  std::vector<std::optional<std::string>> sweeps;
  for (const auto& member : roster) sweeps.emplace_back(join(asked_of(member), "\n"));
  const auto [usual_text, dissenters] = disagreement(sweeps, sweeps[facts.coordinator].value_or(""));
  if (dissenters.empty()) return {};
  const auto usual = split(usual_text, '\n');
  Finding finding{.code = Code::collective_mismatch,
                  .nodes = names_at(roster, dissenters),
                  .fix = {.text = "Give every rank the same command and sweep flags."}};
  finding.summary =
      fmt::format("The doctor on {} was asked for a different sweep than the others, so nothing was tested",
                  host_list(finding.nodes));
  for (const auto member : dissenters) {
    const auto own = asked_of(roster[member]);
    for (std::size_t i = 0; i < std::min(own.size(), usual.size()); ++i) {
      if (own[i] != usual[i])
        add_unique(finding.evidence,
                   fmt::format("{} has `{}`, and the others `{}`", roster[member].node, own[i], usual[i]));
    }
  }
  return {finding};
}

}  // namespace

Findings sweep_setting_findings(const RunFacts& facts) {
  const auto& roster = facts.roster;
  if (auto found = differences(facts); !found.empty()) return found;
  const auto& sweep = roster.front().launch.sweep;
  const bool may_be_everyone = expected_count(roster) ? has_quorum(roster) : roster.size() > 1;
  if (!sweep || !may_be_everyone || agreed_sweep(roster) != nullptr) return {};
  const int ranks = total_ranks(roster);
  if (sweep->root >= ranks) {
    return {
        {.code = Code::invalid_sweep,
         .summary = fmt::format("The root is rank {}, but the group has only ranks 0 to {}", sweep->root, ranks - 1),
         .fix = {.text = "Give -r one of those."}}};
  }
  return {{.code = Code::invalid_sweep,
           .summary = fmt::format("On {} ranks the sweep has more than {} rows", ranks, limits::rows),
           .fix = {.text = "Ask for fewer roots, sizes, types or operations."}}};
}

}  // namespace ddpdoctor
