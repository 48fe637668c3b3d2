#include "diagnosis/process/job_outcome.h"

#include "diagnosis/process/analyser.h"
#include "diagnosis/process/presence_rules.h"
#include "diagnosis/process/stragglers.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

constexpr Duration time_for_samples = 4s;

std::size_t count_where(const RunningJob& job, const std::function<bool(const RunningProcess&)>& holds) {
  return static_cast<std::size_t>(std::ranges::count_if(job.ranks, holds));
}

const RasReport* ras_of(const RunningJob& job) {
  const auto* asked = first_where(job.ranks, [](const RunningProcess& each) { return each.ras.has_value(); });
  return asked != nullptr && asked->ras ? &*asked->ras : nullptr;
}

std::string sources_of(const RunningJob& job) {
  const auto rings = count_where(job, [](const auto& each) { return each.ring.state == RingState::read; });
  const auto stacks = count_where(job, [](const auto& each) { return !each.stack.empty(); });
  Strings parts;
  if (rings > 0) parts.push_back("the flight recorder of " + count_of(rings, "rank"));
  if (ras_of(job) != nullptr) parts.emplace_back("NCCL's RAS");
  if (stacks > 0) parts.push_back("the stack of " + count_of(stacks, "rank"));
  return parts.empty() ? "only /proc" : list_of(parts);
}

bool is_advancing(const RunningJob& job) {
  if (job.source == CallSource::ras) return ras_of(job)->advances && ras_of(job)->communicators.empty();
  return job.source == CallSource::rings &&
         count_where(job, [](const auto& each) { return each.ring.ended_meanwhile == 0; }) == 0;
}

std::string why_undecided(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const bool do_all_wait = std::ranges::all_of(waits.ranks, &RankWait::waits);
  if (waits.lead_out_of_sight && !standstill.is_within_a_step()) {
    const auto* call = first_where(waits.calls, [](const AwaitedCall& each) { return each.has_unseen; });
    return fmt::format(
        "the ranks that were seen wait{}, so the cause is a rank that was not seen. Run `ddpdoctor ps` on all nodes, "
        "for example with --hosts",
        call != nullptr ? " in " + call->title : "");
  }
  if (job.source == CallSource::processes || (job.source == CallSource::ras && !ras_of(job)->has_counts)) {
    return do_all_wait ? "every rank is waiting, and nothing that could be read shows which one is the cause"
                       : "the ranks run, but without their flight recorders nothing shows that the job advances";
  }
  if (const auto step = job.step(); step && standstill.is_within_a_step()) {
    return fmt::format(
        "not every rank finished a collective in {}, but a step takes {}. Run `ddpdoctor ps` again with a longer "
        "--interval",
        duration_text(job.watched), latency_text(*step));
  }
  if (job.source == CallSource::ras)
    return "no rank has launched fewer collectives than the others, and none launched one meanwhile. They may all be "
           "computing, or all be waiting";
  std::optional<Duration> quiet;
  for (const auto& rank : job.ranks) keep_least(quiet, quiet_for(rank));
  if (do_all_wait) return "every rank is waiting, and nothing that could be read shows which one is the cause";
  if (quiet < job.watched)
    return "only some ranks finished a collective while they were watched, and no rank waits for the rest";
  return fmt::format(
      "no rank has called a collective for {}, and none waits in one. They may all be computing; run `ddpdoctor ps` "
      "again later",
      duration_text(quiet.value_or(job.watched)));
}

// What is known of stragglers in a job that advances.
void add_pace(const RunningJob& job, JobOutcome& outcome) {
  outcome.finding = straggler(job);
  const auto unseen = job.source == CallSource::ras ? 0 : job.unseen().size();
  const auto measured = count_where(job, [](const auto& each) { return each.lateness.has_value(); });
  const bool has_peers = job.first().world_size != 1;
  const auto step = job.step();
  if (outcome.finding ||
      (measured == 0 && job.ranks.size() > 1 && job.source == CallSource::rings && step < time_for_samples / 4))
    outcome.closer_look = {.length = std::max(time_for_samples, job.watched), .samples_stacks = true};
  if (unseen > 0) outcome.not_looked_at.push_back("the job's other " + count_of(unseen, "rank"));
  if (has_peers && (measured < job.ranks.size() || job.source != CallSource::rings)) {
    outcome.not_looked_at.push_back(measured == 0 || job.source != CallSource::rings
                                        ? "whether one rank is slow"
                                        : fmt::format("the speed of {}, for lack of steps or of a rank to compare with",
                                                      count_of(job.ranks.size() - measured, "rank")));
  } else if (has_peers && job.uses_nccl() &&
             std::ranges::none_of(job.first().trace().calls,
                                  [](const RecordedCall& call) { return call.duration.has_value(); })) {
    outcome.not_looked_at.emplace_back("whether one GPU is slow, which needs TORCH_NCCL_ENABLE_TIMING=1");
  }
}

}  // namespace

JobOutcome judge_job(const RunningJob& seen, const RunFacts& facts) {
  JobOutcome outcome{.finding = presence_finding(seen)};
  if (seen.ranks.empty() || seen.first().is_orphan) return outcome;
  outcome.sources = sources_of(seen);
  const auto job = with_best_source(seen);
  const Standstill standstill(job, &facts);
  if (outcome.finding) {
    const auto& culprits = outcome.finding->ranks;
    if (!culprits.empty() && job.source != CallSource::processes)
      outcome.finding->symptoms = victims_text(job, standstill.waits, ranks_where(job, [&](RankIndex i) {
                                                 return culprits.contains(job.ranks[i].rank.value_or(-1));
                                               }));
    return outcome;
  }
  outcome.finding = analyse(standstill);
  const bool needs_ras = job.uses_nccl() && (job.source == CallSource::processes ||
                                             (standstill.waits.lead_out_of_sight && !outcome.finding));
  if (needs_ras) outcome.closer_look = {.length = job.watched, .asks_ras = true};
  if (outcome.finding) return outcome;
  outcome.advances = is_advancing(job);
  if (outcome.advances) {
    add_pace(job, outcome);
    return outcome;
  }
  outcome.gap = why_undecided(standstill);
  if (standstill.is_fresh() && job.step() < job.watched) {
    outcome.closer_look = {.length = job.watched};
  } else if (const auto step = job.step(); step && standstill.is_within_a_step() && *step < 25s) {
    outcome.closer_look = {.length = std::max(std::chrono::ceil<Duration>(*step * 1.2), time_for_samples),
                           .samples_stacks = true};
  }
  return outcome;
}

}  // namespace ddpdoctor
