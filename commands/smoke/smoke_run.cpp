#include "commands/smoke/smoke_run.h"

#include "commands/smoke/budget.h"
#include "commands/smoke/compute_run.h"
#include "commands/smoke/group_test_run.h"
#include "commands/smoke/link_run.h"
#include "commands/smoke/node_watch.h"
#include "diagnosis/smoke/fitness.h"
#include "diagnosis/train/plan.h"
#include "trials/examine.h"
#include "trials/examine_devices.h"
#include "trials/training_run.h"

namespace ddpdoctor {
namespace {

class SmokeRun {
 public:
  SmokeRun(Inquiry& inquiry, RunFacts& facts, Instant deadline, const SmokeObserver& observer)
      : inquiry_(inquiry),
        facts_(facts),
        observer_(observer),
        smoke_(*facts.roster[facts.coordinator].launch.smoke),
        measured_(facts.smoke.emplace()),
        budget_(smoke_, deadline),
        watch_(inquiry, facts) {}

  void run() {
    observer_.on_testing("Looking at the nodes' load");
    watch_.look();
    const Callback look = [this] { watch_.look(); };
    if (may_start(SmokeStage::links))
      test_links(inquiry_, facts_, budget_.share_of(SmokeStage::links), look, observer_.on_testing);
    if (may_start(SmokeStage::compute))
      test_compute(inquiry_, facts_, budget_.share_of(SmokeStage::compute), look, observer_.on_testing);
    if (smoke_.has(SmokeStage::collective) || smoke_.has(SmokeStage::train)) test_those_who_are_fit();
    watch_.look();
  }

 private:
  bool may_start(SmokeStage stage) {
    if (!smoke_.has(stage) || inquiry_.is_disturbed()) return false;
    if (budget_.is_spent()) measured_.out_of_time.push_back(stage);
    return !budget_.is_spent();
  }

  void test_those_who_are_fit() {
    const auto findings = all_findings(facts_);
    const auto members = unblamed_members(facts_.roster, findings);
    if (members.empty()) return;
    if (budget_.is_spent() || std::ranges::count(findings, Severity::error, &Finding::severity) == 0)
      return test_together(inquiry_, facts_);
    observer_.on_testing("Checking the nodes that are fit");
    auto inquiry = inquiry_.about(subgroup(facts_.roster, members));
    auto& part = facts_.fit_part.emplace_back(RunFacts{.roster = inquiry.roster(),
                                                       .coordinator = inquiry.coordinator(),
                                                       .exam = examine(inquiry).value_or(Examination{}),
                                                       .patience = facts_.patience});
    examine_devices(inquiry, part);
    part.smoke.emplace();
    test_together(inquiry, part);
  }

  void test_together(Inquiry& inquiry, RunFacts& team) {
    if (may_start(SmokeStage::collective) && why_no_group_test(team, all_findings(team)).empty()) {
      team.smoke->collective = test_group(inquiry, team, budget_.share_of(SmokeStage::collective),
                                          [this] { observer_.on_testing("Testing a collective"); });
    }
    if (!may_start(SmokeStage::train)) return;
    const Callback tell = [&] { observer_.on_training(team); };
    for (const auto engine : engines_of(team)) {
      if (can_train(team, engine)) run_training(inquiry, team, engine, {tell, tell}, budget_.end());
    }
  }

  Inquiry& inquiry_;
  RunFacts& facts_;
  const SmokeObserver& observer_;
  const Smoke& smoke_;
  SmokeFacts& measured_;
  Budget budget_;
  NodeWatch watch_;
};

}  // namespace

void run_smoke(Inquiry& inquiry, RunFacts& facts, Instant deadline, const SmokeObserver& observer) {
  constexpr Duration for_the_report = 1s;
  SmokeRun(inquiry, facts, deadline - for_the_report, observer).run();
}

}  // namespace ddpdoctor
