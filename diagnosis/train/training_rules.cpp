

#include "diagnosis/ranks/rules.h"
#include "diagnosis/train/outcome.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

class TrainingRules {
 public:
  TrainingRules(const Roster& roster, const TrainRun& run)
      : roster_(roster), run_(run), training_(*roster.front().launch.training), outcome_(outcome_of(roster, run)) {}

  // A run ends at its first fault, so it has at most one error.
  Findings findings() const {
    Findings found;
    if (run_.shortage) found = {shortage()};
    if (found.empty()) found = failures();
    if (const auto diverged = replica_finding(roster_, run_); found.empty() && diverged) found = {*diverged};
    if (found.empty() && has_blown_up()) found = {blow_up()};
    if (found.empty() && outcome_.accuracy && !outcome_.has_reached_bar() && outcome_.too_small.empty())
      found = {low_accuracy()};
    // A smoke test has its own test of speed, which can tell a slow node from a busy one.
    if (const auto slow = slow_compute(); slow && !roster_.front().launch.smoke) found.push_back(*slow);
    return found;
  }

 private:
  bool has_blown_up() const { return !run_.not_finite.empty(); }

  Finding shortage() const {
    const auto& [limit, needed] = *run_.shortage;
    const auto& node = roster_[limit.member].node;
    return {
        .code = Code::host_out_of_memory,
        .nodes = {node},
        .summary = fmt::format("{} with batches of {} doesn't fit in memory on {}, so it was not started",
                               name_of(training_.model), training_.batch_size, node),
        .evidence = {fmt::format("{} leaves {} for {}, and each needs {}", limit.pool.name, bytes_text(limit.pool.free),
                                 count_of(static_cast<std::size_t>(limit.ranks), "rank"), bytes_text(needed))},
        .fix = {.text = "Lower --batch-size, run fewer ranks there, or raise the limit."},
        .symptom = ""};
  }

  template <class Predicate>
  std::optional<Finding> naming(Code code, const Predicate& is_cause, std::string_view what,
                                std::string_view advice) const {
    Finding finding{.code = code, .fix = {.text = std::string(advice)}, .symptom = ""};
    std::set<int> ranks;
    for (const auto& failure : run_.failures) {
      if (!is_cause(failure)) continue;
      ranks.insert(failure.rank);
      add_unique(finding.nodes, roster_[failure.member].node);
      finding.evidence.push_back(failure_text(roster_, failure));
    }
    if (ranks.empty()) return std::nullopt;
    finding.summary = fmt::format("{} {} of {} {}", ranks.size() == 1 ? "Rank" : "Ranks", number_ranges(ranks),
                                  title_of(run_.engine), what);
    return finding;
  }

  // From causes to symptoms, as among a library's failures, which are the rest.
  Findings failures() const {
    const auto& all = run_.failures;
    const auto is = [](RankFault fault) { return [fault](const RankFailure& each) { return each.fault == fault; }; };
    // Gloo gives up by itself, so a rank that said nothing was not waiting in it.
    const bool some_gave_up = run_.backend == Backend::gloo && std::ranges::any_of(all, [](const RankFailure& each) {
                                return each.fault == RankFault::timeout && !each.is_silent;
                              });
    const auto kept_them_waiting = [&](const RankFailure& each) { return each.is_silent && some_gave_up; };
    constexpr std::string_view if_stalled = "Check whether that node is suspended, overloaded or swapping.";
    for (const auto& found :
         {naming(Code::gpu_out_of_memory, is(RankFault::out_of_gpu_memory), "ran out of GPU memory",
                 "Lower --batch-size, or run nvidia-smi to see what else uses that GPU."),
          known_cause(roster_, all),
          naming(Code::peer_died, is(RankFault::crashed), "died",
                 "See dmesg there for the out-of-memory killer, and the scheduler's log."),
          naming(Code::rank_stalled, is(RankFault::stalled), "stopped running", if_stalled),
          naming(Code::rank_exception, is(RankFault::exception), "failed", "Read the quoted error."),
          naming(Code::rank_stalled, kept_them_waiting, "stopped making progress", if_stalled)}) {
      if (found) return {*found};
    }
    if (!std::ranges::all_of(all, &RankFailure::is_silent)) return rank_failure_findings(roster_, all, run_.backend);
    const auto is_importing = [](const RankFailure& each) { return each.step == importing_step; };
    if (const auto found = naming(Code::rank_stalled, is_importing, "did not finish its import within the timeout",
                                  "Run it again with a longer --timeout, and see whether its file system is slow.")) {
      return {*found};
    }
    auto slow = naming(Code::collective_timeout, is(RankFault::timeout), "made no progress within the timeout",
                       "Run it again with a longer --timeout or a smaller --batch-size.");
    if (!slow) return {};
    slow->nodes.clear();
    return {*slow};
  }

  Finding unconverged(std::string summary, bool is_rate_suspect) const {
    Finding finding{.code = Code::not_converged, .summary = std::move(summary)};
    if (run_.first_loss && !run_.curve.empty()) {
      finding.evidence.push_back(
          fmt::format("The loss went from {:.3g} to {:.3g}", *run_.first_loss, run_.curve.back().loss));
    }
    finding.evidence.emplace_back(
        "Until then every rank got the average of all gradients, so the network is not the cause");
    finding.fix.text =
        training_.learning_rate
            ? fmt::format("Run it without --lr {}: the default suits these models.", *training_.learning_rate)
        : is_rate_suspect ? "Run it with a lower --lr or a larger --batch-size."
        : training_.files ? "Run it without --data. If that passes, see whether the labels belong to the images."
                          : "Run it on each node alone to find one that computes wrongly.";
    return finding;
  }

  Finding blow_up() const {
    const bool is_all = run_.not_finite.size() == run_.paces.size();
    return unconverged(fmt::format("The loss or its gradient is not finite at step {}, on {}", run_.progress.steps,
                                   is_all ? "every rank" : ranks_text(roster_, run_.not_finite)),
                       training_.batch_size < Training{}.batch_size);
  }

  Finding low_accuracy() const {
    return unconverged(fmt::format("After {} steps, {} gets {} of the held-out images right, but needs {} to pass",
                                   run_.progress.steps, name_of(training_.model), percent_text(*outcome_.accuracy),
                                   percent_text(outcome_.accuracy_bar)),
                       false);
  }

  // One busy neighbour can halve a rank's speed, so only more than that is worth a warning.
  std::optional<Finding> slow_compute() const {
    constexpr double serious = 2.5;
    std::vector<int> ranks;
    Finding finding{
        .code = Code::slow_compute,
        .severity = Severity::warning,
        .fix = {.text = "Check on that node whether other work, a CPU limit, power saving or heat slows it down."}};
    for (const auto& [rank, slowness] : outcome_.stragglers) {
      if (slowness < serious) continue;
      ranks.push_back(rank);
      finding.evidence.push_back(fmt::format("Rank {} computes a step in {}, which is {:.1f} times the usual", rank,
                                             latency_text(run_.paces[static_cast<std::size_t>(rank)].typical_compute),
                                             slowness));
    }
    if (ranks.empty()) return std::nullopt;
    finding.nodes = nodes_of_ranks(roster_, ranks);
    finding.summary =
        fmt::format("With {}, the others wait at every step for {}", title_of(run_.engine), ranks_text(roster_, ranks));
    return finding;
  }

  const Roster& roster_;
  const TrainRun& run_;
  const Training& training_;
  TrainingOutcome outcome_;
};

}  // namespace

void add_training_outcome(const RunFacts& facts, Findings& findings) {
  bool has_native_passed = false;
  for (const auto& run : facts.training) {
    auto found = TrainingRules(facts.roster, run).findings();
    if (run.engine == Engine::native)
      has_native_passed = run.correct && std::ranges::none_of(found, &Finding::is_error);
    const auto known = known_cause(facts.roster, run.failures);
    const bool is_of_host = known && !is_one_of(known->code, {Code::backend_unavailable, Code::tensor_unsupported,
                                                              Code::nccl_version, Code::gpu_driver});
    for (auto& finding : found) {
      finding.stage = Stage::train;
      finding.is_about_pytorch = run.engine == Engine::torch && finding.is_error() && !is_of_host &&
                                 !is_one_of(finding.code, {Code::host_out_of_memory, Code::gpu_out_of_memory,
                                                           Code::rank_stalled, Code::collective_timeout}) &&
                                 std::ranges::none_of(run.failures, &RankFailure::was_killed);
      if (facts.training.size() > 1 && finding.is_error())
        finding.evidence.insert(finding.evidence.begin(), fmt::format("In the run with {}", title_of(run.engine)));
      if (finding.is_about_pytorch && facts.training.size() == 1)
        finding.fix.text +=
            " Run `ddpdoctor train --engine both` to tell whether the hosts or the PyTorch install are at fault.";
    }
    append(findings, std::move(found));
  }
  const bool is_train = facts.launch().command == "train";
  for (auto& finding : findings) {
    if (is_train && finding.stage == Stage::support) finding.later_stages.push_back(Stage::train);
    if (!has_native_passed || !finding.is_about_pytorch || finding.severity != Severity::error) continue;
    finding.summary += ". The native engine trained on the same hosts, which points at the PyTorch install";
    if (finding.stage != Stage::train) continue;
    if (facts.training.back().tensors == Tensors::cuda)
      finding.summary += " or the GPU";  // on which it did not compute
    finding.fix.text += " Try another build of PyTorch, in a fresh environment.";
  }
}

}  // namespace ddpdoctor
