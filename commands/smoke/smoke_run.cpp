
#include "commands/smoke/budget.h"
#include "commands/smoke/stages.h"
#include "diagnosis/smoke/rules.h"
#include "diagnosis/train/rules.h"
#include "trials/examine.h"
#include "trials/training_run.h"

namespace ddpdoctor {
namespace {

class SmokeRun {
 public:
  SmokeRun(const Lead& lead, Instant deadline)
      : lead_(lead),
        inquiry_(lead.inquiry),
        facts_(lead.facts),
        smoke_(*facts_.launch().smoke),
        measured_(facts_.smoke.emplace()),
        budget_(smoke_, deadline),
        watch_(inquiry_, facts_) {}

  void run() {
    announce_("Looking at the nodes' load");
    watch_.look();
    const Callback look = [this] { watch_.look(); };
    if (may_start(SmokeStage::links))
      test_links(inquiry_, facts_, budget_.share_of(SmokeStage::links), budget_.overrun_of(SmokeStage::links), look,
                 announce_);
    if (may_start(SmokeStage::compute))
      test_compute(inquiry_, facts_, budget_.share_of(SmokeStage::compute), look, announce_);
    if (smoke_.has(SmokeStage::collective) && !budget_.is_spent() && !inquiry_.is_disturbed())
      test_each_node(inquiry_, facts_, [this] { announce_("Testing a collective within each node"); });
    if (smoke_.has(SmokeStage::collective) || smoke_.has(SmokeStage::train)) test_those_who_are_fit();
    if (smoke_.soak > 0s && !inquiry_.is_disturbed()) soak(inquiry_, facts_, announce_);
    watch_.look();
    if (!facts_.devices.health.empty()) measured_.health = read_gpu_health(inquiry_);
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
    const auto is_in_the_way = [](const Finding& each) { return each.is_error() || each.leaves_nodes_alone; };
    if (budget_.is_spent() || std::ranges::none_of(findings, is_in_the_way)) return test_together(inquiry_, facts_);
    announce_("Checking the nodes that are fit");
    auto inquiry = inquiry_.about(subgroup(facts_.roster, members));
    auto& part = facts_.fit_part.emplace_back(RunFacts{{.roster = inquiry.roster(),
                                                        .coordinator = inquiry.coordinator(),
                                                        .exam = examine(inquiry).value_or(Examination{}),
                                                        .patience = facts_.patience}});
    examine_devices(inquiry, part);
    part.smoke.emplace();
    test_together(inquiry, part);
  }

  void test_together(Inquiry& inquiry, RunFacts& team) {
    if (may_start(SmokeStage::collective) && why_no_group_test(team, all_findings(team)).empty()) {
      test_group(inquiry, team, budget_.share_of(SmokeStage::collective),
                 [this] { announce_("Testing a collective"); });
    }
    if (!may_start(SmokeStage::train)) return;
    const Callback tell = [&] {
      lead_.coordinator.broadcast(ProgressNews{});
      lead_.observer.on_progress(team);
    };
    for (const auto engine : engines_of(team)) {
      if (can_train(team, engine)) run_training(inquiry, team, engine, {tell, tell}, budget_.end());
    }
  }

  const Lead& lead_;
  Inquiry& inquiry_;
  RunFacts& facts_;

  const Smoke& smoke_;
  SmokeFacts& measured_;
  Budget budget_;
  NodeWatch watch_;
  // At each step, none of which is longer than a few timeouts.
  std::function<void(const std::string&)> announce_ = [lead = &lead_](const std::string& what) {
    lead->coordinator.broadcast(ProgressNews{});
    lead->observer.on_testing(what);
  };
};

}  // namespace

void run_smoke(const Lead& lead, Instant deadline) {
  constexpr Duration for_the_report = 1s;
  SmokeRun(lead, deadline - for_the_report).run();
}

}  // namespace ddpdoctor
