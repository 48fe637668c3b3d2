#include "trials/training_run.h"

#include <algorithm>

#include "diagnosis/train/rules.h"
#include "facts/launch/job.h"
#include "facts/limits.h"
#include "predict/cores.h"
#include "system/containers.h"
#include "trials/rank_trial.h"
#include "trials/training_tally.h"
#include "workloads/reducer.h"

namespace ddpdoctor {
namespace {

// Late enough for every layer to have a gradient, and early enough to fail quickly.
constexpr int steps_before_first_audit = 5;

// Of the host, for one rank. It errs on the low side: a run that would fit must not be refused.
Bytes memory_needed(const TrainRun& run, const Architecture& architecture, const Training& training,
                    const DataView& data) {
  const Bytes pixels = data.shape.size() * (static_cast<Bytes>(data.images) + static_cast<Bytes>(data.held_out));
  if (run.engine == Engine::torch && run.tensors == Tensors::cuda) return pixels;
  const Bytes an_image = architecture.activations() + (3 * architecture.largest_activation());
  constexpr Bytes copies_of_weights = 4;  // themselves, their gradient, their velocity and the audit's
  return pixels + (sizeof(float) *
                   ((an_image * static_cast<Bytes>(training.batch_size)) + (copies_of_weights * architecture.weights)));
}

class TrainingRun {
 public:
  TrainingRun(Inquiry& inquiry, RunFacts& facts, TrainRun& run, const TrainingObserver& observer, Instant deadline)
      : inquiry_(inquiry),
        roster_(inquiry.roster()),
        facts_(facts),
        run_(run),
        observer_(observer),
        deadline_(deadline),
        training_(*agreed_training(roster_)),
        ranks_(total_ranks(roster_)),
        first_rank_(first_ranks(roster_)),
        planned_(static_cast<int>(planned_steps(training_, ranks_))),
        tally_(run, planned_) {}

  void run() {
    const auto data = data_of(training_, ranks_);
    const auto architecture = resnet(training_.model, data.shape);
    run_.parameters = architecture.weights;
    run_.buckets = run_.engine == Engine::native ? static_cast<int>(bucket_starts(architecture).size()) : 1;
    const auto needed = memory_needed(run_, architecture, training_, data);
    const auto limit = tightest_memory(roster_, inquiry_.collect(inquiry_.ask_all(MemoryRequest{})), 1);
    if (limit && limit->largest_size < needed) run_.shortage = {*limit, needed};
    if (has_ended()) return;

    observer_.on_start();
    start_ranks();
    perform({Phase::start});
    const int latest_audit = std::max(planned_ - 2, 0);  // which leaves a step to try again
    for (const int steps_before : {std::min(steps_before_first_audit, latest_audit), latest_audit}) {
      advance_to(steps_before);
      if (run_.progress.steps != steps_before) continue;
      take_audited_step();
      if (!has_ended() && !run_.audits.back().has_passed()) take_audited_step();
    }
    advance_to(planned_);
    perform({Phase::evaluate});
    tally_.close();
  }

 private:
  bool has_ended() const { return inquiry_.is_disturbed() || run_.has_fault(); }

  void start_ranks() {
    const auto threads = threads_a_rank(roster_);
    const auto members = members_by_rank(roster_);
    for (std::size_t rank = 0; rank < members.size(); ++rank) run_.paces[rank].threads = threads[members[rank]];
    auto started = start_job_ranks(inquiry_, facts_, run_.backend, run_.tensors, [&](Position i, RankPlace& place) {
      place.engine = run_.engine;
      place.threads = threads[i];
    });
    run_.failures = std::move(started.failures);
    run_.transports = std::move(started.transports);
  }

  // The first audit always takes place, and the held-out images take about as long as ten steps.
  bool is_out_of_time() const {
    const auto& progress = run_.progress;
    return !run_.audits.empty() &&
           Clock::now() + (10 * progress.elapsed / std::max(progress.timed_steps, 1)) > deadline_;
  }

  void advance_to(int steps) {
    while (!has_ended() && run_.progress.steps < steps && !is_out_of_time())
      perform({Phase::steps, std::min(steps_a_round(), steps - run_.progress.steps)});
  }

  void take_audited_step() {
    perform({Phase::recompute});
    perform({Phase::steps, 1}, true);
  }

  // About half a second's worth, unless their records would be too much for a message.
  int steps_a_round() const {
    const auto& progress = run_.progress;
    if (progress.steps < 2) return 1;
    const double fitting = 0.5 * progress.timed_steps / std::max(seconds(progress.elapsed), 1e-6);
    const int most = limits::records / ranks_;
    return static_cast<int>(std::clamp<double>(fitting, 1, most));
  }

  void perform(const Round& round, bool is_audited = false) {
    if (has_ended()) return;
    const RankTask task{.limit = inquiry_.timing().timeout, .round = round};
    // Each may take a timeout without a word.
    const int held_out = data_of(training_, ranks_).held_out;
    const double operations = 8.0 + (round.phase == Phase::recompute  ? 4 * ranks_
                                     : round.phase == Phase::evaluate ? held_out / ranks_ / training_.batch_size
                                                                      : 4 * round.steps);
    auto answers = perform_task(inquiry_, task, operations, observer_.on_news);
    std::vector<RankRound> ranks(static_cast<std::size_t>(ranks_));
    bool has_all = true;
    for (Position i = 0; i < roster_.size(); ++i) {
      auto& answer = answers[i];
      has_all = has_all && answer;
      if (!answer) continue;
      std::ranges::sort(answer->rounds, {}, &RankRound::rank);
      if (answer->failures.empty() && !is_whole(answer->rounds, i, round, is_audited))
        answer->failures.push_back({first_rank_[i], RankFault::error, "starting", "its doctor declined the round", i});
      if (answer->failures.empty()) std::ranges::move(answer->rounds, ranks.begin() + first_rank_[i]);
      append(run_.failures, answer->failures);
    }
    if (has_all && run_.failures.empty()) tally_.add(round, ranks);
    observer_.on_news();
  }

  bool is_whole(const std::vector<RankRound>& answers, Position member, const Round& round, bool is_audited) const {
    int next = first_rank_[member];
    return std::cmp_equal(answers.size(), roster_[member].launch.local_ranks) &&
           std::ranges::all_of(answers, [&](const RankRound& answer) {
             return answer.rank == next++ && tally_.is_whole(answer, round, is_audited);
           });
  }

  Inquiry& inquiry_;
  const Roster& roster_;
  const RunFacts& facts_;
  TrainRun& run_;
  const TrainingObserver& observer_;
  Instant deadline_;
  const Training& training_;
  int ranks_;
  std::vector<int> first_rank_;
  int planned_;
  TrainingTally tally_;
};

}  // namespace

void run_training(Inquiry& inquiry, RunFacts& facts, Engine engine, const TrainingObserver& observer,
                  Instant deadline) {
  auto& run = facts.training.emplace_back(unstarted_run(facts, engine));
  TrainingRun(inquiry, facts, run, observer, deadline).run();
  inquiry.confirm();  // which ends the ranks, and frees their GPUs for the next engine
}

}  // namespace ddpdoctor
