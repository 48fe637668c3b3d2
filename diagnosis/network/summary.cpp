

#include "diagnosis/network/rules.h"
#include "predict/paths.h"

namespace ddpdoctor {

std::string choices_text(const Roster& roster, const AddressPlan& plan) {
  constexpr std::size_t most_groups = 3;
  std::map<std::tuple<std::string, bool>, Positions> groups;
  for (Position i = 0; i < roster.size(); ++i) {
    const auto device = plan[i].empty() ? NetDevice{} : plan[i].front();
    groups[{device.interface, device.address.ipv6}].push_back(i);
  }
  std::vector<Positions> ordered;
  ordered.reserve(groups.size());
  for (auto& [key, members] : groups) ordered.push_back(std::move(members));
  std::ranges::sort(ordered);
  Strings parts;
  for (const auto& members : ordered) {
    if (parts.size() == most_groups) return join(parts, " | ") + " | ...";
    auto& text = parts.emplace_back(host_list(names_at(roster, members)));
    if (plan[members.front()].empty()) {
      text += " none";
      continue;
    }
    const auto [low, high] = std::ranges::minmax(members, {}, [&](Position i) { return plan[i].front().address; });
    const auto& [first, last] = std::tie(plan[low].front(), plan[high].front());
    text += fmt::format(" {} {}{}", first.interface, first.address.text(),
                        first == last ? "" : " to " + last.address.text());
  }
  return join(parts, " | ");
}

StageSummary address_stage(const ClusterFacts& facts) {
  const auto& exam = facts.exam;
  if (!exam.addresses) return skipped("not reached");
  const auto& survey = exam.addresses->survey;
  const auto text = choices_text(facts.roster, survey.plan);
  if (std::ranges::any_of(exam.profiles, [](const Profile& profile) { return profile.gloo.basis == Basis::unknown; })) {
    return skipped("a name lookup did not end in time: " + text);
  }
  if (std::ranges::any_of(survey.faults, &PathFault::was_not_tried))
    return skipped("some paths could not be tried: " + text);
  if (facts.roster.size() == 1 && !has_quorum(facts.roster)) return skipped("needs a peer: " + text);
  return {true,
          is_sampled(facts.roster, survey.plan) ? text + "; tested a sample of pairs that covers every node" : text};
}

StageSummary idle_stage(const ClusterFacts& facts) {
  const auto& survey = facts.exam.after_idle;
  if (!survey) return skipped("needs working addresses and the whole pause");
  const auto dropped = [](const PathFault& fault) { return fault.result.outcome == PathOutcome::dropped_when_idle; };
  if (!std::ranges::all_of(survey->faults, dropped)) return skipped("some paths failed for another reason this time");
  return {true, fmt::format("connections tested again after {}", duration_text(facts.idle))};
}

}  // namespace ddpdoctor
