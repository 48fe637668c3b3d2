#include "trials/training_tally.h"

#include <algorithm>
#include <utility>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr int most_points = 200;

}  // namespace

bool TrainingTally::is_whole(const RankRound& answer, const Round& round, bool is_audited) const {
  const auto has_buckets = [&](const StepRecord& step) { return std::cmp_equal(step.buckets.size(), run_.buckets); };
  if (round.phase != Phase::steps) return answer.checksum && answer.correct >= 0;
  return std::cmp_equal(answer.steps.size(), round.steps) && std::ranges::all_of(answer.steps, has_buckets) &&
         answer.audit.has_value() == is_audited;
}

void TrainingTally::add(const Round& round, const std::vector<RankRound>& ranks) {
  if (round.phase == Phase::steps) {
    for (std::size_t i = 0; std::cmp_less(i, round.steps) && !run_.has_fault(); ++i) add_step(ranks, i);
    if (ranks.front().audit && !run_.has_fault()) add_audit(ranks);
    return;
  }
  run_.checksum_step = run_.progress.steps;
  run_.checksums.clear();
  std::int64_t correct = 0;
  for (const auto& rank : ranks) {
    run_.checksums.push_back(*rank.checksum);
    correct += rank.correct;
  }
  if (round.phase == Phase::evaluate) run_.correct = static_cast<int>(correct);
}

void TrainingTally::add_step(const std::vector<RankRound>& ranks, std::size_t index) {
  auto& progress = run_.progress;
  ++progress.steps;
  double loss = 0;
  for (const auto& rank : ranks) {
    const auto& step = rank.steps[index];
    loss += step.loss.value_or(0) / static_cast<double>(ranks.size());
    if (!step.loss || !std::ranges::all_of(step.buckets, &Sketch::is_finite, &Transfer::sent))
      run_.not_finite.push_back(rank.rank);
  }
  add_times(ranks, index);

  sent_before_.resize(static_cast<std::size_t>(run_.buckets));
  for (std::size_t bucket = 0; bucket < sent_before_.size() && !run_.imbalance; ++bucket) {
    Exchange exchange{progress.steps, static_cast<int>(bucket), {}, std::exchange(sent_before_[bucket], {})};
    for (const auto& rank : ranks) {
      exchange.ranks.push_back(rank.steps[index].buckets[bucket]);
      sent_before_[bucket].push_back(exchange.ranks.back().sent);
    }
    if (!exchange.short_changed().empty()) run_.imbalance = std::move(exchange);
  }

  progress.loss = run_.not_finite.empty() ? std::optional(loss) : std::nullopt;
  if (!progress.loss) return;
  if (progress.steps == 1) run_.first_loss = loss;
  loss_sum_ += loss;
  if (++losses_ * most_points < planned_steps_ && progress.steps < planned_steps_) return;
  run_.curve.push_back({progress.steps, std::exchange(loss_sum_, 0) / losses_});
  losses_ = 0;
}

void TrainingTally::add_times(const std::vector<RankRound>& ranks, std::size_t index) {
  auto& progress = run_.progress;
  const bool drops_warm_up = progress.steps == 2;
  progress.timed_steps = std::max(progress.steps - 1, 1);
  progress.elapsed = {};
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    auto& pace = run_.paces[rank];
    if (drops_warm_up) pace = {pace.threads};
    const auto& step = ranks[rank].steps[index];
    pace.compute += step.compute;
    pace.wait += step.wait;
    if (losses_ == 0) computes_[rank].push_back(step.compute);
    progress.elapsed = std::max(progress.elapsed, pace.compute + pace.wait);
  }
}

void TrainingTally::add_audit(const std::vector<RankRound>& ranks) {
  const bool follows_miss = !run_.audits.empty() && !run_.audits.back().has_passed();
  GroupAudit audit{.step = run_.progress.steps};
  for (const auto& rank : ranks) {
    audit.ranks.push_back(*rank.audit);
    auto& sent = audit.sent.emplace_back(Sketch::zero());
    for (const auto& bucket : rank.steps.front().buckets) sent = sent.plus(bucket.sent);
  }
  const bool is_gross = audit.largest_error().value_or(1) > 10 * GroupAudit::tolerance;
  audit.is_last_word = follows_miss || is_gross || audit.step == planned_steps_;
  run_.audits.push_back(std::move(audit));
}

void TrainingTally::close() {
  for (std::size_t rank = 0; rank < computes_.size(); ++rank) {
    auto& times = computes_[rank];
    std::ranges::sort(times);
    if (!times.empty()) run_.paces[rank].typical_compute = times[(times.size() - 1) / 2];
  }
}

}  // namespace ddpdoctor
