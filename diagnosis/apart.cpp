#include "diagnosis/apart.h"

#include <fmt/format.h>

#include "diagnosis/merge.h"
#include "diagnosis/rules.h"
#include "diagnosis/stages.h"
#include "system/phrases.h"

namespace ddpdoctor {
namespace {

// Only what needs no trial: an address that means the dialling host itself.
Survey predicted_survey(const RunFacts& facts) {
  Survey survey;
  for (const auto& profile : facts.exam.profiles) survey.plan.push_back(profile.gloo.devices);
  for (const auto& path : paths_of(facts.roster, survey.plan)) {
    if (leads_home(facts.roster, path)) survey.faults.push_back({path, {.outcome = PathOutcome::leads_home}});
  }
  return survey;
}

Reunion reunite(std::vector<GroupRecord>& groups) {
  Reunion reunion{groups};
  const auto& [roster, exam] = std::tie(reunion.facts.roster, reunion.facts.exam);
  std::map<std::string, std::pair<std::size_t, Position>> places;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const auto& members = groups[group].facts.roster;
    for (Position i = 0; i < members.size(); ++i) places[members[i].id] = {group, i};
    append(roster, members);
  }
  roster = arranged(std::move(roster));
  for (const auto& member : roster) {
    const auto [group, i] = places.at(member.id);
    auto& own = groups[group].facts;
    own.roster[i].node = member.node;
    reunion.group_of.push_back(group);
    if (!own.exam.profiles.empty() && own.exam.addresses) exam.profiles.push_back(own.exam.profiles[i]);
    if (!own.exam.nccl.empty()) exam.nccl.push_back(own.exam.nccl[i]);
  }
  if (exam.profiles.size() != roster.size()) exam.profiles.clear();
  if (exam.nccl.size() != roster.size()) exam.nccl.clear();
  return reunion;
}

Findings unreported_findings(const Roster& roster) {
  if (!expected_count(roster) || has_quorum(roster)) return {};
  const auto absent = roster.front().launch.is_numbered() ? absent_indexes(roster) : std::set<int>{};
  return {{.code = Code::missing_ranks,
           .summary = fmt::format("The reports cover only {} of {} doctors{}", roster.size(), *expected_count(roster),
                                  absent.empty() ? "" : "; none is number " + number_ranges(absent)),
           .fix = {.text = "Add the reports of the rest. If they have none, they were never started."}}};
}

Findings joint_findings(const RunFacts& facts, Findings separation) {
  Findings findings;
  const auto add = [&](Stage stage, Findings found) {
    for (auto& finding : found) finding.stage = stage;
    append(findings, std::move(found));
  };
  add(Stage::launch, setting_findings(facts));
  add(Stage::launch, roster_findings(facts));
  add(Stage::rendezvous, std::move(separation));
  if (std::ranges::count(findings, Code::missing_ranks, &Finding::code) == 0)
    add(Stage::launch, unreported_findings(facts.roster));
  if (!facts.exam.profiles.empty()) add(Stage::addresses, choice_findings(facts, predicted_survey(facts)));
  add(Stage::nccl, nccl_library_findings(facts));
  return findings;
}

// Whether what one group said alone is better said of all.
bool is_superseded(const Finding& own, const Findings& joint, bool is_explained) {
  using enum Code;
  if (is_one_of(own.code, {missing_ranks, one_sided_view})) return true;
  if (own.stage == Stage::addresses && is_about_choice(own))
    return std::ranges::count(joint, Stage::addresses, &Finding::stage) > 0;
  if (own.stage == Stage::rendezvous)
    return is_explained && is_one_of(own.code, {master_unresolved, master_not_local, master_unreachable, port_blocked});
  return std::ranges::any_of(joint,
                             [&](const Finding& each) { return each.code == own.code && each.stage == own.stage; });
}

// Of what each group can test by itself: the worst result, and the nodes that had it.
class OwnStages {
 public:
  void add(const Roster& roster, const std::vector<StageResult>& stages) {
    const auto badness = [](Status status) { return status == Status::skipped ? -1 : static_cast<int>(status); };
    for (const auto& stage : stages) {
      if (stage.name <= Stage::idle) continue;
      auto& [worst, nodes] = seen_.try_emplace(stage.name, stage, Strings{}).first->second;
      if (badness(stage.status) > badness(worst.status)) seen_[stage.name] = {stage, {}};
      if (stage.status == worst.status && stage.detail == worst.detail) append(nodes, node_names(roster));
    }
  }

  std::vector<StageResult> results() const {
    std::vector<StageResult> results;
    for (const auto& [name, seen] : seen_) {
      const auto& [worst, nodes] = seen;
      results.push_back({name, worst.status, fmt::format("{}: {}", host_list(nodes), worst.detail)});
    }
    return results;
  }

 private:
  std::map<Stage, std::pair<StageResult, Strings>> seen_;
};

std::vector<StageResult> joint_stages(const Reunion& reunion, const Findings& findings) {
  const auto& facts = reunion.facts;
  const auto result = [&](Stage stage, Status otherwise, std::string detail) {
    const bool has_failed = std::ranges::any_of(
        findings, [&](const Finding& each) { return each.trips(stage) && each.severity == Severity::error; });
    return StageResult{stage, has_failed ? Status::fail : otherwise, std::move(detail)};
  };
  return {result(Stage::launch, Status::pass, "reports from " + count_of(node_names(facts.roster).size(), "node")),
          result(Stage::rendezvous, Status::skipped, fmt::format("{} groups formed, not one", reunion.groups.size())),
          result(Stage::addresses, Status::skipped,
                 facts.exam.profiles.empty()
                     ? "not reached"
                     : "predicted, not tried: " + choices_text(facts.roster, predicted_survey(facts).plan)),
          result(Stage::collectives, Status::skipped, "needs one group")};
}

}  // namespace

Diagnosis judge_together(std::vector<GroupRecord>& groups) {
  const auto reunion = reunite(groups);
  const auto [separation, explained, notes] = separation_of(reunion);
  const auto joint = joint_findings(reunion.facts, separation);
  auto diagnosis = judge(groups.front().facts);
  diagnosis.findings = joint;
  diagnosis.launch.clear();
  append(diagnosis.notes, notes);
  OwnStages own_stages;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const auto& facts = groups[group].facts;
    auto own = judge(facts);
    for (auto& finding : own.findings) {
      if (!is_superseded(finding, joint, explained.contains(group))) gather(diagnosis.findings, std::move(finding));
    }
    own_stages.add(facts.roster, own.stages);
    if (!diagnosis.fitness || group == 0) continue;
    for (const auto& member : facts.roster) {
      if (!contains(diagnosis.fitness->bad, member.listed_name()))
        add_unique(diagnosis.fitness->undetermined, member.listed_name());
    }
  }
  std::ranges::stable_sort(diagnosis.findings, {}, &Finding::severity);
  diagnosis.stages = joint_stages(reunion, diagnosis.findings);
  append(diagnosis.stages, own_stages.results());
  conclude(diagnosis, "these reports don't show why the groups did not meet", "");
  return diagnosis;
}

}  // namespace ddpdoctor
