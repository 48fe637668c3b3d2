#include "diagnosis/process/analyser.h"

#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

std::optional<Finding> lost_ranks(const Standstill& standstill) {
  const auto& job = standstill.job;
  const auto lost = ranks_where(job, [&](RankIndex i) { return job.ranks[i].contact != RasContact::answers; });
  if (lost.empty()) return std::nullopt;
  const bool are_dead =
      std::ranges::all_of(lost, [&](RankIndex i) { return job.ranks[i].contact == RasContact::dead; });
  Finding finding{
      .code = are_dead ? Code::missing_ranks : Code::rank_stalled,
      // A rank that is short of CPU can miss one question.
      .severity = are_dead ? Severity::error : Severity::warning,
      .summary =
          fmt::format("NCCL has had no answer from {}{}", ranks_text(job, lost), are_dead ? " for over a minute" : ""),
      .fix = {.text = "It is stopped, has ended, or its node is cut off. Run `ddpdoctor ps` there, and read its log."},
      .symptoms = victims_text(job, standstill.waits, lost)};
  blame(finding, job, lost);
  return finding;
}

// A rank that was killed or is stuck in the kernel writes none. Where most are missing, they were not given.
std::optional<Finding> missing_dumps(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto missing = job.unseen();
  const auto* awaited =
      first_where(waits.calls, [](const AwaitedCall& call) { return call.has_unseen && call.absent.empty(); });
  if (job.source != CallSource::dumps || awaited == nullptr || missing.empty() || missing.size() > job.ranks.size())
    return std::nullopt;
  return Finding{
      .code = Code::missing_ranks,
      .summary = fmt::format("{} {} left no dump, and all the other ranks in the group entered {}",
                             missing.size() == 1 ? "Rank" : "Ranks", number_ranges(missing), awaited->title),
      .fix = {.text = "A rank that was killed, stopped or cut off writes no dump. Read its log and its node's dmesg. "
                      "If its dump is on that node's local disk, run `ddpdoctor explain` again with that dump too."},
      .ranks = missing,
      .symptoms = victims_text(job, waits, {})};
}

Finding unended_call(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto& call = waits.calls[waits.entered.front()];
  return {.code = Code::collective_timeout,
          .severity = waits.has_timed_out ? Severity::error : Severity::warning,
          .summary = fmt::format("Every rank has entered {}, and {} waited in it {}", call.title,
                                 call.inside.size() == job.ranks.size()
                                     ? "all have"
                                     : ranks_text(job, call.inside) + (call.inside.size() == 1 ? " has" : " have"),
                                 standstill.lasted_text()),
          .fix = {.text = fmt::format("No rank is late, so suspect the path between them{}. `ddpdoctor smoke` tests "
                                      "the nodes once the job has ended.",
                                      job.uses_nccl() ? ", or a GPU that hangs before it: see dmesg for an Xid" : "")},
          .is_undetermined = true,
          .symptoms = victims_text(job, waits, {})};
}

// Those that are stuck by themselves, whether or not anyone waits for them yet.
RankIndexes stuck_alone(const RunningJob& job) {
  return ranks_where(job, [&](RankIndex i) {
    const auto& rank = job.ranks[i];
    if (!rank.is_watched || rank.ring.ended_meanwhile > 0) return false;
    return rank.activity == Activity::blocked ||
           (errand_of(rank.stack) == Errand::loader && rank.activity >= Activity::sleeping);
  });
}

std::optional<Finding> first_that_applies(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto elsewhere = [&](const RankIndexes& ranks) {
    return those(ranks, [&](RankIndex i) { return is_elsewhere(job.ranks[i]); });
  };
  if (auto finding = lost_ranks(standstill)) return finding;
  if (auto finding = mismatched_calls(standstill)) return finding;
  if (waits.is_inconsistent && job.source == CallSource::dumps) return std::nullopt;
  if (auto finding = broken_path(standstill)) return finding;
  // A call that was made and not waited for holds nobody.
  const auto loose = elsewhere(waits.knot);
  const bool may_be_a_step = standstill.is_within_a_step();
  if (loose.empty() && !(may_be_a_step && job.uses_nccl())) {
    if (auto finding = deadlock(standstill)) return finding;
  }
  if (may_be_a_step) return std::nullopt;
  if (!loose.empty()) return stalled_ranks(standstill, loose);
  // Without the collectives, a few idle ranks among busy ones are no sign of a wait.
  if (!waits.roots.empty() && (job.source != CallSource::processes || 2 * waits.roots.size() <= job.ranks.size())) {
    // One that was seen in a call may only have come to wait there during the look.
    const auto roots = those(waits.roots, [&](RankIndex i) {
      const auto& rank = job.ranks[i];
      return !rank.is_watched || rank.activity <= Activity::busy ||
             !is_one_of(errand_of(rank.stack), {Errand::collective, Errand::transfer});
    });
    const auto sure = elsewhere(roots);
    if (!roots.empty()) return stalled_ranks(standstill, sure.empty() ? roots : sure);
  }
  if (auto finding = missing_dumps(standstill)) return finding;
  if (!waits.entered.empty()) {
    const auto& inside = waits.calls[waits.entered.front()].inside;
    // Gloo marks a call as ended only after its callbacks, which can need the GIL. A large one keeps its ranks busy.
    const bool is_own_doing = elsewhere(inside) == inside && waits.call_awaiting(inside.front()) != nullptr;
    return is_own_doing ? stalled_ranks(standstill, inside) : unended_call(standstill);
  }
  const auto stuck = stuck_alone(job);
  return stuck.empty() ? std::nullopt : std::optional(stalled_ranks(standstill, stuck));
}

}  // namespace

bool Standstill::is_fresh() const {
  return waits.lasted < 2 * job.watched && std::ranges::any_of(waits.ranks, &RankWait::waits) &&
         std::ranges::any_of(job.ranks, [](const RunningProcess& rank) { return rank.ring.ended_meanwhile > 0; });
}

bool Standstill::is_within_a_step() const {
  if (is_fresh()) return true;
  const auto step = job.step();
  if (!step || waits.has_timed_out) return false;
  if (std::ranges::any_of(waits.ranks, &RankWait::waits)) return waits.lasted < 2 * *step;
  return std::ranges::all_of(job.ranks, [&](const RunningProcess& rank) { return quiet_for(rank) < 2 * *step; });
}

std::string Standstill::lasted_text() const {
  const bool is_timed = job.source == CallSource::rings || job.source == CallSource::dumps;
  return fmt::format("for {}{}", is_timed ? "" : "at least ", duration_text(std::max(waits.lasted, job.watched)));
}

std::optional<Finding> analyse(const Standstill& standstill) {
  auto finding = first_that_applies(standstill);
  if (finding) finding->symptom = "";
  return finding;
}

}  // namespace ddpdoctor
