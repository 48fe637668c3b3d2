#include "diagnosis/train/outcome.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "diagnosis/finding.h"
#include "predict/cores.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Guessing gets 10%. The first two are well under what the smallest run that is judged reaches; CIFAR-10's is an
// estimate.
double accuracy_bar(DataKind kind) { return kind == DataKind::generated ? 0.7 : kind == DataKind::idx ? 0.5 : 0.2; }

std::string why_too_small(const Training& training, int ranks, const TrainingOutcome& outcome) {
  constexpr int least_steps = 200;
  const int least_global_batch = training.model == Model::resnet50 ? 64 : 32;
  const int least_batch = std::max(16, (least_global_batch + ranks - 1) / ranks);
  constexpr int least_images = 2000;
  constexpr int least_held_out = 200;
  if (outcome.planned_steps < least_steps) {
    return fmt::format("a run of {} is too short to judge accuracy, which needs {} steps",
                       count_of(static_cast<std::size_t>(outcome.planned_steps), "step"), least_steps);
  }
  if (training.batch_size < least_batch)
    return fmt::format("batches of {} are too small to judge accuracy, which needs batches of {}", training.batch_size,
                       least_batch);
  if (outcome.data.images >= least_images && outcome.data.held_out >= least_held_out) return "";
  return fmt::format("the data is too small to judge accuracy, which needs {} training images and {} held-out images",
                     least_images, least_held_out);
}

// Each is compared with ranks that have as many threads.
std::vector<Straggler> stragglers_in(const TrainRun& run, bool is_oversubscribed) {
  constexpr int least_steps = 10;
  // Where ranks take turns, one may get a CPU to itself while two others share.
  const double notable = is_oversubscribed ? 3 : 1.5;
  if (run.progress.timed_steps < least_steps) return {};
  std::map<int, std::vector<Latency>> times;
  for (const auto& pace : run.paces) times[pace.threads].push_back(pace.typical_compute);
  for (auto& [threads, each] : times) std::ranges::sort(each);
  std::vector<Straggler> found;
  for (std::size_t rank = 0; rank < run.paces.size(); ++rank) {
    const auto& peers = times[run.paces[rank].threads];
    const auto usual = peers[(peers.size() - 1) / 2];
    const double slowness = usual > 0ns ? seconds(run.paces[rank].typical_compute) / seconds(usual) : 1;
    if (slowness >= notable) found.push_back({static_cast<int>(rank), slowness});
  }
  std::ranges::stable_sort(found, std::greater{}, &Straggler::slowness);
  return found;
}

bool is_oversubscribed(const Roster& roster) {
  const auto cpus = cpus_a_rank(roster);
  const auto threads = threads_a_rank(roster);
  return !positions_where(roster, [&](Position i) { return threads[i] > cpus[i]; }).empty();
}

std::optional<bool> are_identical(const TrainRun& run) {
  if (run.weights_differ()) return false;
  if (run.imbalance) {
    const auto& ranks = run.imbalance->ranks;
    const auto differs = [&](const Transfer& each) { return each.received.sums != ranks.front().received.sums; };
    if (std::ranges::any_of(ranks, differs)) return false;
  }
  return !run.checksums.empty() && run.checksum_step == run.progress.steps ? std::optional(true) : std::nullopt;
}

}  // namespace

std::optional<double> images_per_second(const Roster& roster, const TrainProgress& progress) {
  if (progress.elapsed <= 0ns) return std::nullopt;
  const double global_batch = 1.0 * roster.front().launch.training->batch_size * total_ranks(roster);
  return global_batch * progress.timed_steps / seconds(progress.elapsed);
}

TrainingOutcome outcome_of(const Roster& roster, const TrainRun& run) {
  const auto& training = *roster.front().launch.training;
  const int ranks = total_ranks(roster);
  TrainingOutcome outcome{.planned_steps = static_cast<int>(planned_steps(training, ranks)),
                          .data = data_of(training, ranks),
                          .replicas_identical = are_identical(run),
                          .images_per_second = images_per_second(roster, run.progress),
                          .is_oversubscribed = is_oversubscribed(roster)};
  if (run.correct) outcome.accuracy = 1.0 * *run.correct / outcome.data.held_out;
  outcome.accuracy_bar = accuracy_bar(outcome.data.kind);
  outcome.too_small = run.correct && run.progress.steps < outcome.planned_steps
                          ? fmt::format("the budget allowed {} of {} steps, too few to judge accuracy",
                                        run.progress.steps, outcome.planned_steps)
                          : why_too_small(training, ranks, outcome);
  for (const auto& audit : run.audits) {
    if (audit.has_passed() || audit.is_last_word)
      outcome.gradient_error = std::max(outcome.gradient_error, audit.largest_error());
  }
  outcome.stragglers = stragglers_in(run, outcome.is_oversubscribed);
  // A member that lost its coordinator knows the progress, but not the ranks' times.
  if (outcome.images_per_second && run.paces.front().compute > 0ns) {
    double unhindered = 0;
    for (const auto& pace : run.paces) unhindered += 1 / std::max(seconds(pace.compute), 1e-9);
    outcome.scaling_efficiency = ranks / seconds(run.progress.elapsed) / unhindered;
  }
  return outcome;
}

Strings nodes_of_ranks(const Roster& roster, const std::vector<int>& ranks) {
  const auto members = members_by_rank(roster);
  Positions positions;
  for (const int rank : ranks) positions.push_back(members.at(static_cast<std::size_t>(rank)));
  return names_at(roster, positions);
}

std::string ranks_text(const Roster& roster, const std::vector<int>& ranks) {
  return fmt::format("{} {} on {}", ranks.size() == 1 ? "rank" : "ranks", number_ranges({ranks.begin(), ranks.end()}),
                     host_list(nodes_of_ranks(roster, ranks)));
}

std::string data_text(const DataView& data) {
  const auto* kind = data.kind == DataKind::generated ? "generated" : data.kind == DataKind::idx ? "IDX" : "CIFAR-10";
  return fmt::format("{} {} images of {}x{}x{}", data.images, kind, data.shape.channels, data.shape.height,
                     data.shape.width);
}

// Rounded down, so that a miss never reads like the bar.
std::string percent_text(double share) { return fmt::format("{:g}%", std::floor((share * 1000) + 1e-6) / 10); }

}  // namespace ddpdoctor
