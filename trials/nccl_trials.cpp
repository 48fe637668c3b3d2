
#include <algorithm>

#include "diagnosis/nccl/readiness.h"
#include "facts/launch/job.h"
#include "predict/workarounds.h"
#include "trials/examine.h"
#include "trials/rank_trial.h"

namespace ddpdoctor {
namespace {

class NcclTrials {
 public:
  NcclTrials(Inquiry& inquiry, const ClusterFacts& facts)
      : inquiry_(inquiry), facts_(facts), readiness_(facts), ordinals_(gpu_ordinals(facts.roster)) {}

  // Side by side, for those of `groups` that can be run.
  std::vector<NcclTrial> run(const std::vector<Positions>& groups, bool finds_gaps) {
    finds_gaps_ = finds_gaps;
    std::vector<NcclTrial> trials;
    for (const auto& members : groups) {
      if (readiness_.obstacle(members).empty()) trials.push_back({members, readiness_.assumed(members)});
    }
    round(
        trials, [](const NcclTrial& trial) { return std::optional(trial); },
        [](NcclTrial& trial, GroupRun run) { trial.run = std::move(run); });
    while (retry(trials)) {
    }
    confirm_cures(trials);
    return trials;
  }

 private:
  using Keep = std::function<void(NcclTrial&, GroupRun)>;

  // Runs each trial that `attempt_for` gives an attempt for, which is the trial with other workarounds in force.
  bool round(std::vector<NcclTrial>& trials, const std::function<std::optional<NcclTrial>(NcclTrial&)>& attempt_for,
             const Keep& keep) {
    std::vector<NcclTrial*> running;
    std::vector<RankGroup> groups;
    for (auto& trial : trials) {
      const auto attempt = attempt_for(trial);
      if (!attempt) continue;
      running.push_back(&trial);
      groups.push_back(seated(facts_.roster, trial.members, [&](Position i) {
        return RankPlace{.fabric = Fabric::nccl,
                         .changes = changes_in_force(facts_, *attempt, i),
                         .gpus = ordinals_[i],
                         .finds_gaps = finds_gaps_};
      }));
    }
    if (groups.empty()) return false;
    auto runs = run_groups(inquiry_, groups);
    for (std::size_t i = 0; i < runs.size(); ++i) keep(*running[i], std::move(runs[i]));
    return inquiry_.confirm();  // it ends the ranks, which may be spinning on their GPUs
  }

  bool retry(std::vector<NcclTrial>& trials) {
    const auto with_next_workaround = [&](NcclTrial& trial) -> std::optional<NcclTrial> {
      const auto workaround = trial.has_passed() ? std::nullopt : readiness_.next_to_retry(trial);
      if (!workaround) return std::nullopt;
      trial.retried.push_back(*workaround);
      NcclTrial attempt{trial.members, trial.assumed};
      attempt.assumed.push_back(*workaround);
      return attempt;
    };
    return round(trials, with_next_workaround, [](NcclTrial& trial, GroupRun run) {
      // A setting that NCCL did not heed has cured nothing.
      if (run.has_passed() && !was_seen_in_use(trial.retried.back(), run)) trial.cured = std::move(run);
    });
  }

  // A fault that comes and goes, or a slow first start, must not be put down to whichever workaround came next.
  void confirm_cures(std::vector<NcclTrial>& trials) {
    const auto as_it_was = [](const NcclTrial& trial) {
      return trial.cured ? std::optional(NcclTrial{trial.members, trial.assumed}) : std::nullopt;
    };
    round(trials, as_it_was, [](NcclTrial& trial, GroupRun run) {
      trial.was_passing_fault = run.has_passed();
      if (trial.was_passing_fault) trial.cured = std::move(run);
    });
  }

  Inquiry& inquiry_;
  const ClusterFacts& facts_;
  NcclReadiness readiness_;
  std::vector<std::vector<int>> ordinals_;
  bool finds_gaps_ = false;
};

}  // namespace

void try_nccl(Inquiry& inquiry, ClusterFacts& facts) {
  const auto nodes = members_by_node(facts.roster);
  NcclTrials trials(inquiry, facts);
  auto local = trials.run(nodes, !facts.launch().sweep);
  if (inquiry.is_disturbed()) return;
  facts.devices.nccl_nodes = std::move(local);
  if (nodes.size() == 1 || !std::ranges::all_of(facts.devices.nccl_nodes, &NcclTrial::has_passed)) return;
  const auto whole = trials.run({everyone(facts.roster)}, false);
  if (!whole.empty() && !inquiry.is_disturbed()) facts.devices.nccl_group = whole.front();
}

}  // namespace ddpdoctor
