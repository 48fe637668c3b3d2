#include "facts/train/train_run.h"

#include <algorithm>
#include <utility>

#include "facts/limits.h"

namespace ddpdoctor {

std::optional<double> GroupAudit::largest_error() const {
  double largest = 0;
  for (const auto& audit : ranks) {
    if (!audit.error) return std::nullopt;
    largest = std::max(largest, *audit.error);
  }
  return largest;
}

bool GroupAudit::has_sent_its_own(std::size_t rank) const {
  const auto& recomputed = ranks[rank].recomputed;
  return !recomputed.empty() && recomputed.front().is_near(sent[rank], tolerance);
}

bool GroupAudit::has_passed() const {
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (!has_sent_its_own(rank)) return false;
  }
  return largest_error().value_or(1) <= tolerance;
}

bool TrainRun::weights_differ() const {
  return std::ranges::adjacent_find(checksums, std::not_equal_to{}) != checksums.end();
}

bool TrainRun::has_fault() const {
  return shortage || imbalance || !not_finite.empty() || !failures.empty() || weights_differ() || has_failed_audit();
}

const Training* agreed_training(const Roster& roster) {
  const auto& training = roster.front().launch.training;
  if (!training || (training->files && !training->files->error.empty())) return nullptr;
  const auto settings = settings_of(*training);
  const auto agrees = [&](const Member& member) {
    const auto& own = member.launch.training;
    return own && settings_of(*own) == settings && own->files == training->files;
  };
  return suits(*training, total_ranks(roster)) && std::ranges::all_of(roster, agrees) ? &*training : nullptr;
}

bool fits(const TrainRun& run, const Roster& roster) {
  const int ranks = total_ranks(roster);
  const auto has_all = [&](const auto& list) { return std::cmp_equal(list.size(), ranks); };
  const auto has_all_or_none = [&](const auto& list) { return list.empty() || has_all(list); };
  const auto is_whole = [&](const GroupAudit& audit) { return has_all(audit.ranks) && has_all(audit.sent); };
  const auto exists = [&](int rank) { return rank >= 0 && rank < ranks; };
  const auto is_placed = [&](const RankFailure& failure) { return failure.member < roster.size(); };
  return agreed_training(roster) != nullptr && ranks <= limits::ranks && has_all(run.paces) &&
         has_all_or_none(run.checksums) && std::ranges::all_of(run.audits, is_whole) &&
         (!run.imbalance || (has_all(run.imbalance->ranks) && has_all_or_none(run.imbalance->sent_before))) &&
         (!run.shortage || run.shortage->limit.member < roster.size()) && std::ranges::all_of(run.not_finite, exists) &&
         std::ranges::all_of(run.failures, is_placed);
}

}  // namespace ddpdoctor
