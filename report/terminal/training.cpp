
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "diagnosis/train/outcome.h"
#include "report/terminal/sections.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

void write_line(Page& page, std::string_view label, const std::string& text) {
  page.paragraph(2, text, fmt::format("{:<11}", label), Colour::dim);
}

std::string computed_on(const RunFacts& facts, const TrainRun& run) {
  if (run.engine == Engine::native) return "CPUs, by oneDNN";
  Strings versions;
  for (const auto& view : facts.exam.torch) add_unique(versions, view.version);
  return fmt::format("{}, by PyTorch {}", run.tensors == Tensors::cuda ? "GPUs" : "CPUs", list_of(versions));
}

std::string exchange_text(const TrainRun& run) {
  const auto over = run.transports.empty() ? "" : fmt::format(" over {}", list_of(run.transports));
  const auto library = fmt::format("{}{}", title_of(run.backend), over);
  if (run.engine == Engine::torch) return "averaged by DistributedDataParallel with " + library;
  return fmt::format("averaged in {} by {}{}", count_of(static_cast<std::size_t>(run.buckets), "bucket"), library,
                     run.tensors == Tensors::cuda ? ", through GPU memory" : "");
}

void write_curve(Page& page, const std::vector<CurvePoint>& curve) {
  constexpr std::size_t height = 6;
  if (curve.size() < 2) return;
  const auto width = std::min<std::size_t>(curve.size(), 50);
  std::vector<double> columns;
  for (std::size_t x = 0; x < width; ++x) {
    const auto first = curve.size() * x / width;
    const auto end = curve.size() * (x + 1) / width;
    auto& mean = columns.emplace_back();
    for (auto i = first; i < end; ++i) mean += curve[i].loss / static_cast<double>(end - first);
  }
  const auto [low, high] = std::ranges::minmax(columns);
  Strings rows(height, std::string(width, ' '));
  for (std::size_t x = 0; x < width; ++x) {
    const double depth = (high - columns[x]) / (high - low);
    rows.at(std::isfinite(depth) ? static_cast<std::size_t>(std::lround(depth * (height - 1))) : 0)[x] = '*';
  }
  for (std::size_t y = 0; y < height; ++y) {
    const auto mark = y == 0 ? fmt::format("{:.3g}", high) : y + 1 == height ? fmt::format("{:.3g}", low) : "";
    page.line(2, fmt::format("{:>9}  |{}", mark, rows[y].substr(0, rows[y].find_last_not_of(' ') + 1)));
  }
  page.line(13, fmt::format("+{:-<{}} step {}", "", width, curve.back().step));
}

void write_oracle(Page& page, const TrainRun& run, const TrainingOutcome& outcome) {
  if (outcome.accuracy) {
    write_line(page, "accuracy",
               fmt::format("{} of {} held-out images; {} is needed to pass", percent_text(*outcome.accuracy),
                           outcome.data.held_out, percent_text(outcome.accuracy_bar)));
  }
  if (outcome.replicas_identical)
    write_line(page, "replicas", *outcome.replicas_identical ? "bit-for-bit identical" : "not identical");
  if (run.imbalance || !outcome.gradient_error) return;
  Strings steps;
  for (const auto& audit : run.audits) steps.push_back(std::to_string(audit.step));
  write_line(page, "checks",
             fmt::format("gradient sums were correct at every step; recomputing step {} differed by {:.1e} (limit {})",
                         list_of(steps), *outcome.gradient_error, GroupAudit::tolerance));
}

void write_paces(Page& page, const Roster& roster, const TrainRun& run, const TrainingOutcome& outcome, bool verbose) {
  constexpr std::size_t most_ranks = 8;
  std::vector<std::size_t> ranks(run.paces.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  if (!verbose && ranks.size() > most_ranks) {
    std::ranges::stable_sort(ranks, std::greater{}, [&](std::size_t rank) { return run.paces[rank].compute; });
    ranks.resize(most_ranks / 2);
  }
  const auto members = members_by_rank(roster);
  const int steps = std::max(run.progress.timed_steps, 1);
  for (const auto rank : ranks) {
    const auto& pace = run.paces[rank];
    const auto* slow =
        first_where(outcome.stragglers, [&](const Straggler& each) { return std::cmp_equal(each.rank, rank); });
    write_line(
        page, fmt::format("rank {}", rank),
        fmt::format("{}, {}: computes {} and waits {} per step{}", roster[members[rank]].node,
                    count_of(static_cast<std::size_t>(pace.threads), "thread"), latency_text(pace.compute / steps),
                    latency_text(pace.wait / steps),
                    slow != nullptr ? fmt::format("; a straggler, at {:.1f} times the usual", slow->slowness) : ""));
  }
  if (ranks.size() < run.paces.size())
    page.line(13, fmt::format("... and {} faster ranks (-v)", run.paces.size() - ranks.size()), Colour::dim);
}

}  // namespace

void write_training(Page& page, const RunFacts& facts, const TrainRun& run, bool verbose) {
  const auto& training = *facts.roster.front().launch.training;
  const auto outcome = outcome_of(facts.roster, run);
  if (run.progress.steps == 0) return;
  page.blank();
  page.line(0, fmt::format("Training with {}", title_of(run.engine)), Colour::bold);
  write_line(page, "model",
             fmt::format("{}, {} parameters, computed on {}", name_of(training.model), run.parameters,
                         computed_on(facts, run)));
  write_line(page, "data", fmt::format("{}, {} per rank in each step", data_text(outcome.data), training.batch_size));
  write_line(page, "gradients", exchange_text(run));
  const auto& loss = run.progress.loss;
  write_line(page, "loss",
             fmt::format("{}{} at step {}", run.first_loss ? fmt::format("{:.3g} at first, ", *run.first_loss) : "",
                         loss ? fmt::format("{:.3g}", *loss) : "not finite", run.progress.steps));
  // A failed run keeps its screen for the fault, unless the curve is the fault.
  const bool is_brief = !verbose && run.has_fault();
  if (!is_brief || !run.not_finite.empty()) write_curve(page, run.curve);
  if (is_brief) return;
  write_oracle(page, run, outcome);
  if (!outcome.scaling_efficiency) return;
  write_line(
      page, "speed",
      fmt::format("{:.0f} images/s, scaling efficiency {:.0f}%{}", *outcome.images_per_second,
                  100 * *outcome.scaling_efficiency,
                  outcome.is_oversubscribed ? "; ranks take turns on too few CPUs, which counts as waiting" : ""));
  write_paces(page, facts.roster, run, outcome, verbose);
}

std::string training_progress(const RunFacts& facts) {
  const auto& run = facts.training.back();
  const auto& progress = run.progress;
  const auto start = fmt::format("Training with {}: ", title_of(run.engine));
  const auto rate = images_per_second(facts.roster, progress);
  if (!progress.loss || !rate) return start + "starting";
  const auto planned = planned_steps(*facts.roster.front().launch.training, total_ranks(facts.roster));
  const double left =
      seconds(progress.elapsed) / std::max(progress.timed_steps, 1) * static_cast<double>(planned - progress.steps);
  return start + fmt::format("step {} of {}, loss {:.3g}, {:.0f} images/s, {:.0f} s left", progress.steps, planned,
                             *progress.loss, *rate, left);
}

}  // namespace ddpdoctor
