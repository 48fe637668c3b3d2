// The table of stages: when each is shown, its line, and its rules.
#include "diagnosis/bench/rules.h"
#include "diagnosis/gpu/rules.h"
#include "diagnosis/host/rules.h"
#include "diagnosis/job/rules.h"
#include "diagnosis/judge.h"
#include "diagnosis/launch/rules.h"
#include "diagnosis/nccl/rules.h"
#include "diagnosis/network/rules.h"
#include "diagnosis/ranks/rules.h"
#include "diagnosis/rdma/rules.h"
#include "diagnosis/rendezvous/rules.h"
#include "diagnosis/smoke/rules.h"
#include "diagnosis/torch/rules.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

// It gives findings of its own, or reads and amends those so far.
struct Rule {
  template <std::invocable<const RunFacts&> Find>
  Rule(Find find, std::optional<Stage> filed_under = std::nullopt)
      : apply([=](const RunFacts& facts, Stage stage, Findings& findings) {
          add_at(filed_under.value_or(stage), find(facts), findings);
        }) {}
  template <std::invocable<const RunFacts&, Findings&> Amend>
  Rule(Amend amend)
      : apply([=](const RunFacts& facts, Stage /*stage*/, Findings& findings) { amend(facts, findings); }) {}

  std::function<void(const RunFacts&, Stage, Findings&)> apply;
};

struct StageRow {
  Stage stage;
  bool is_shown;  // its rules run either way, and find nothing in what was not tested
  std::function<StageSummary(const RunFacts&)> summary;
  std::vector<Rule> rules;
};

// In the order of root causes. `found` is all that the rules have found, once that is known.
std::vector<StageRow> stages_of(const RunFacts& run, const Findings& found) {
  const auto& launch = run.launch();
  const bool is_smoke = launch.smoke.has_value();
  const auto smoke = [](SmokeStage stage) { return [=](const RunFacts& facts) { return smoke_stage(facts, stage); }; };
  const auto if_measured = [&](std::vector<Rule> rules) { return run.smoke ? std::move(rules) : std::vector<Rule>{}; };
  const auto train = [&found, is_smoke](const RunFacts& facts) {
    return is_smoke ? smoke_stage(facts, SmokeStage::train) : training_stage(facts, found);
  };
  // The collective of a smoke test covers what the check had too many ranks for.
  const auto unless_in_parts = [](StageSummary (*summary)(const ClusterFacts&)) {
    return [=](const RunFacts& facts) {
      auto seen = summary(facts);
      const auto& tests = facts.team().smoke;
      seen.is_needed &=
          total_ranks(facts.roster) <= limits::ranks || !tests || (tests->parts.empty() && !tests->collective);
      // And where some nodes' GPUs were left alone, the rest had a check of their own.
      seen.is_needed &= facts.fit_part.empty() || nodes_left_alone(facts).empty();
      return seen;
    };
  };
  const bool has_job =
      std::ranges::any_of(run.roster, [](const Member& each) { return each.launch.job_test != JobTest::none; });
  const bool has_nccl_error =
      std::ranges::any_of(found, [](const Finding& each) { return each.trips(Stage::nccl) && each.is_error(); });
  return {
      {Stage::launch,
       true,
       launch_stage,
       {absentee_findings, departure_findings, setting_findings, backend_findings, workload_setting_findings,
        roster_findings, launcher_file_findings}},
      {Stage::environment, has_job, environment_stage, {environment_findings, job_path_findings}},
      {Stage::rendezvous,
       true,
       rendezvous_stage,
       {join_findings, store_findings, c10d_findings, file_store_findings, reverse_lookup_findings, add_absent_ranks}},
      {Stage::addresses, tests_gloo(run.roster), address_stage, {address_findings}},
      {Stage::collectives, tests_gloo(run.roster), unless_in_parts(collective_stage), {collective_findings}},
      {Stage::idle, run.idle > 0s, idle_stage, {idle_findings}},
      {Stage::host, true, host_stage, {host_findings}},
      {Stage::gpu, true, gpu_stage, {gpu_findings}},
      {Stage::rdma, true, rdma_stage, {rdma_findings}},
      {Stage::nccl,
       uses_nccl(run.roster) || has_nccl_error,
       unless_in_parts(nccl_stage),
       {nccl_library_findings, nccl_address_findings, nccl_setting_findings, nccl_route_findings, add_nccl_outcome}},
      {Stage::support, launch.tests_support(), support_stage, {support_findings}},
      {Stage::rehearsal,
       has_job,
       [&found](const RunFacts& facts) { return rehearsal_stage(facts, found); },
       {rehearsal_findings}},
      {Stage::bench, launch.sweep.has_value(), bench_stage, {bench_findings}},
      {Stage::links, is_smoke, smoke(SmokeStage::links),
       if_measured({link_findings, baseline_findings, counter_findings})},
      {Stage::compute, is_smoke, smoke(SmokeStage::compute),
       if_measured({compute_findings, gpu_load_findings, copy_speed_findings})},
      {Stage::collective, is_smoke, smoke(SmokeStage::collective),
       if_measured({node_test_findings,
                    group_test_findings,
                    {difference_findings, Stage::host},
                    {inventory_findings, Stage::host}})},
      {Stage::train, is_smoke || launch.training, train, {add_training_outcome}},
      {Stage::soak, is_smoke && launch.smoke->soak > 0s, soak_stage, if_measured({soak_findings})},
  };
}

StageResult result_of(Stage stage, StageSummary seen, const RunFacts& facts, const Findings& findings) {
  const auto has = [&](Severity severity) {
    return std::ranges::any_of(findings, [&](const Finding& f) { return f.trips(stage) && f.severity == severity; });
  };
  if (!seen.tested && seen.is_needed && facts.exam.profiles.empty() && !facts.departures.empty())
    seen.detail = "the check was cut short";
  const auto status = has(Severity::error)                                         ? Status::fail
                      : has(Severity::warning) && (seen.tested || !seen.is_needed) ? Status::warn
                      : seen.tested                                                ? Status::pass
                                                                                   : Status::skipped;
  const auto* error = first_where(findings, [&](const Finding& f) { return f.trips(stage); });
  if (status == Status::fail && !seen.tested && !seen.says_enough && stage != Stage::launch)
    seen.detail = entry_for(error->code).id;
  // What was seen can be good news, where the fault lies in something else.
  if (status == Status::fail && seen.tested && stage <= Stage::rendezvous)
    seen.detail = fmt::format("{}; {}", entry_for(error->code).id, seen.detail);
  return {stage, status, std::move(seen.detail), seen.is_needed};
}

}  // namespace

Findings stage_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& row : stages_of(facts, findings)) {
    for (const auto& rule : row.rules) rule.apply(facts, row.stage, findings);
  }
  return findings;
}

std::vector<StageResult> stage_results(const RunFacts& facts, const Findings& findings) {
  std::vector<StageResult> results;
  for (const auto& row : stages_of(facts, findings)) {
    if (row.is_shown) results.push_back(result_of(row.stage, row.summary(facts), facts, findings));
  }
  return results;
}

}  // namespace ddpdoctor
