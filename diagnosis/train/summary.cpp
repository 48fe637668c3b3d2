
#include "diagnosis/train/outcome.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

StageSummary run_stage(const Roster& roster, const TrainRun& run) {
  const auto outcome = outcome_of(roster, run);
  const auto engine = title_of(run.engine);
  if (run.shortage) return {true, fmt::format("{} was not started", engine)};
  if (!outcome.accuracy) {
    return {run.has_fault(),
            fmt::format("{} stopped after {} of {} steps", engine, run.progress.steps, outcome.planned_steps)};
  }
  if (!outcome.has_reached_bar() && !outcome.too_small.empty() && !run.has_fault())
    return {roster.front().launch.smoke.has_value(), outcome.too_small + "; the gradients and the replicas were right"};
  return {true,
          fmt::format("{} trained {} to {} accuracy in {}", engine, name_of(roster.front().launch.training->model),
                      percent_text(*outcome.accuracy), count_of(static_cast<std::size_t>(run.progress.steps), "step"))};
}

}  // namespace

StageSummary training_stage(const RunFacts& facts, const Findings& findings) {
  Findings earlier = findings;
  std::erase_if(earlier, [](const Finding& finding) { return finding.stage == Stage::train; });
  bool is_tested = true;
  Strings details;
  for (const auto engine : engines_of(facts)) {
    const auto* run = first_where(facts.training, [&](const TrainRun& each) { return each.engine == engine; });
    const auto seen = run != nullptr             ? run_stage(facts.roster, *run)
                      : facts.departures.empty() ? skipped(why_no_training(facts, earlier, engine))
                                                 : skipped("not reached");
    is_tested = is_tested && seen.tested;
    add_unique(details, seen.detail);
  }
  return {.tested = is_tested, .detail = join(details, "; "), .says_enough = true};
}

}  // namespace ddpdoctor
