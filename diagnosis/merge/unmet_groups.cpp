#include "diagnosis/merge/unmet_groups.h"

#include "diagnosis/launch/rules.h"
#include "diagnosis/nccl/rules.h"
#include "diagnosis/network/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

JointRun joint_run_of(std::vector<GroupRecord>& groups) {
  JointRun joint_run{groups};
  const auto& [roster, exam] = std::tie(joint_run.facts.roster, joint_run.facts.exam);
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
    joint_run.group_of.push_back(group);
    if (!own.exam.profiles.empty() && own.exam.addresses) exam.profiles.push_back(own.exam.profiles[i]);
    if (!own.exam.nccl.empty()) exam.nccl.push_back(own.exam.nccl[i]);
  }
  if (exam.profiles.size() != roster.size()) exam.profiles.clear();
  if (exam.nccl.size() != roster.size()) exam.nccl.clear();
  return joint_run;
}

Findings unreported_findings(const Roster& roster) {
  if (!expected_count(roster) || has_quorum(roster)) return {};
  const auto absent = roster.front().launch.is_numbered() ? absent_indexes(roster) : std::set<int>{};
  return {{.code = Code::missing_ranks,
           .summary = fmt::format("The reports cover only {} of {} doctors{}", roster.size(), *expected_count(roster),
                                  absent.empty() ? "" : "; there is no report from number " + number_ranges(absent)),
           .fix = {.text = "Run `ddpdoctor report` again with the other nodes' reports too. If they have none, they "
                           "were never started."}}};
}

Findings joint_findings(const RunFacts& facts, Findings separation) {
  Findings findings;
  add_at(Stage::launch, setting_findings(facts), findings);
  add_at(Stage::launch, roster_findings(facts), findings);
  add_at(Stage::rendezvous, std::move(separation), findings);
  if (std::ranges::count(findings, Code::missing_ranks, &Finding::code) == 0)
    add_at(Stage::launch, unreported_findings(facts.roster), findings);
  add_at(Stage::nccl, nccl_library_findings(facts), findings);
  return findings;
}

// Whether what one group said alone is better said of all.
bool is_superseded(const Finding& own, const Findings& joint, const Findings& predicted, bool is_explained) {
  using enum Code;
  if (is_one_of(own.code, {missing_ranks, one_sided_view})) return true;
  // That an address can't be reached may have taken a trial, which no prediction repeats.
  if (own.stage == Stage::addresses && is_about_choice(own) && own.code != unreachable_address)
    return std::ranges::count(predicted, Stage::addresses, &Finding::stage) > 0;
  if (own.stage == Stage::rendezvous)
    return is_explained && is_one_of(own.code, {master_unresolved, master_not_local, master_unreachable, port_blocked});
  const auto is_alike = [&](const Finding& each) { return each.code == own.code && each.stage == own.stage; };
  // The odd one out in one group may be the usual among all.
  const auto outvotes = [&](const Finding& each) { return is_alike(each) && !each.covers(own); };
  return std::ranges::any_of(joint, is_alike) ||
         (own.code == address_family_mismatch && std::ranges::any_of(predicted, outvotes));
}

// What a group found by trial has a tried fix, so it gives way only to a prediction that names more nodes.
void add_prediction(Finding predicted, Findings& findings) {
  std::set<std::string> unsaid(predicted.nodes.begin(), predicted.nodes.end());
  for (const auto& known : findings) {
    if (known.code != predicted.code || known.severity > predicted.severity || !known.trips(predicted.stage)) continue;
    for (const auto& node : known.nodes) unsaid.erase(node);
  }
  if (unsaid.empty()) return;
  std::erase_if(findings, [&](const Finding& known) {
    return known.stage == predicted.stage && known.later_stages.empty() && predicted.covers(known);
  });
  findings.push_back(std::move(predicted));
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

std::vector<StageResult> joint_stages(const JointRun& joint_run) {
  const auto& facts = joint_run.facts;
  return {{Stage::launch, Status::pass, "reports from " + count_of(node_names(facts.roster).size(), "node")},
          {Stage::rendezvous, Status::skipped, fmt::format("{} groups formed, not one", joint_run.groups.size())},
          {Stage::addresses, Status::skipped,
           facts.exam.profiles.empty()
               ? "not reached"
               : "predicted, not tried: " + choices_text(facts.roster, gloo_plan(facts.exam.profiles))},
          {Stage::collectives, Status::skipped, "needs one group"}};
}

void mark_failed(std::vector<StageResult>& stages, const Findings& findings) {
  for (auto& stage : stages) {
    const auto fails_it = [&](const Finding& each) { return each.trips(stage.name) && each.is_error(); };
    if (std::ranges::any_of(findings, fails_it)) stage.status = Status::fail;
  }
}

}  // namespace

Diagnosis judge_together(std::vector<GroupRecord>& groups) {
  const auto joint_run = joint_run_of(groups);
  const auto [separation, explained, notes] = separation_of(joint_run);
  const auto joint = joint_findings(joint_run.facts, separation);
  auto predicted = predicted_address_findings(joint_run.facts);
  auto diagnosis = judge(groups.front().facts);
  diagnosis.findings = joint;
  diagnosis.launch.clear();
  append(diagnosis.notes, notes);
  OwnStages own_stages;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const auto& facts = groups[group].facts;
    auto own = judge(facts);
    for (auto& finding : own.findings) {
      if (!is_superseded(finding, joint, predicted, explained.contains(group)))
        add_or_join(diagnosis.findings, std::move(finding));
    }
    own_stages.add(facts.roster, own.stages);
    if (!diagnosis.fitness || group == 0) continue;
    diagnosis.fitness->headline.clear();  // it counts only the first group
    for (const auto& member : facts.roster) {
      if (!contains(diagnosis.fitness->bad, member.listed_name()))
        add_unique(diagnosis.fitness->undetermined, member.listed_name());
    }
  }
  for (auto& finding : predicted) add_prediction(std::move(finding), diagnosis.findings);
  diagnosis.findings = merged_by_cause(std::move(diagnosis.findings));
  std::ranges::stable_sort(diagnosis.findings, {}, &Finding::severity);
  diagnosis.stages = joint_stages(joint_run);
  append(diagnosis.stages, own_stages.results());
  mark_failed(diagnosis.stages, diagnosis.findings);
  conclude(diagnosis, "these reports don't show why the groups did not meet", "");
  return diagnosis;
}

}  // namespace ddpdoctor
