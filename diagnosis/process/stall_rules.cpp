// What a rank does while the others wait for it.
#include "diagnosis/process/analyser.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

// As long as the kernel gives a task before it calls it hung.
constexpr Duration too_long_for_io = 2min;

constexpr std::string_view may_be_planned =
    "That is normal during an evaluation or a checkpoint. If it lasts, see what that rank does by itself: the others "
    "will time out.";

struct StallCause {
  std::string text;  // completes "It ..."
  std::string advice = std::string(may_be_planned);
  bool is_never_planned = false;
  bool is_stuck_if_it_lasts = false;
  Strings commands;
};

StallCause loader_cause(const RunningProcess& rank, const std::string& at) {
  StallCause cause{.advice =
                       "See what that line waits for: a file system, a download, or a lock that was held when the "
                       "worker was forked.",
                   .is_stuck_if_it_lasts = rank.activity >= Activity::sleeping};
  const auto& workers = rank.loader_workers;
  if (workers.empty()) {
    cause.text =
        (rank.stack.empty() || rank.stack.front().is_users() ? "is in its DataLoader" : "waits for its DataLoader") +
        at;
    return cause;
  }
  const auto& worker = *std::ranges::max_element(
      workers, {}, [](const LoaderWorker& each) { return std::tuple(each.is_stopped, each.is_blocked, each.is_idle); });
  const auto* place = place_in(worker.stack);
  cause.text = fmt::format("waits for its DataLoader, whose worker {} is{}{}", worker.pid,
                           worker.is_stopped   ? " stopped"
                           : worker.is_blocked ? " stuck in the kernel"
                                               : "",
                           place != nullptr ? " at " + place->position() : "");
  cause.is_stuck_if_it_lasts = worker.is_idle;
  cause.is_never_planned = worker.is_stopped;
  if (worker.is_stopped) {
    cause.advice = "A signal or a debugger stops a process. Resume it with:";
    cause.commands = commands_for({RunningProcess{{.pid = worker.pid}, rank.node}}, "kill -CONT");
  }
  return cause;
}

StallCause cause_of(const RunningProcess& rank, const Stack& waiters) {
  const auto at = rank.place() != nullptr ? " at " + rank.place()->position() : "";
  if (!rank.is_watched && rank.ring.last_call.empty())
    return {"", "Run `ddpdoctor ps` on its node, or with --hosts, to see what it does."};
  if (!rank.is_watched) {
    return {
        fmt::format("last called {}{}", rank.ring.last_call, at),
        "See what that rank does after that call: it may wait for its data, have run out of batches, or have failed. "
        "Its log may say, and `ddpdoctor ps` shows it while the job hangs."};
  }
  const auto errand = errand_of(rank.stack);
  if (errand == Errand::loader && rank.blocked_pid != rank.pid) return loader_cause(rank, at);
  if (rank.activity == Activity::blocked) {
    return {.text = fmt::format(
                "is stuck in the kernel{}, as on a disk, a network file system or a driver that doesn't answer", at),
            .advice =
                "A large write can take this long. If it lasts, see dmesg there, and whether its file systems and "
                "nvidia-smi answer.",
            .is_stuck_if_it_lasts = true};
  }
  if (errand == Errand::unknown && !rank.loader_workers.empty()) return loader_cause(rank, at);
  if (errand == Errand::checkpoint) return {"saves or loads a checkpoint" + at};
  if (errand == Errand::evaluation) return {"evaluates" + at};
  if (errand == Errand::compiler) return {"compiles" + at, "That ends by itself, though it can take minutes."};
  if (errand == Errand::debugger) return {"is in a debugger" + at, "Take out the breakpoint.", true};
  const std::string_view same_batches =
      "Give every rank the same number of batches, as DistributedSampler does, or put the loop under DDP's `with "
      "model.join():`.";
  if (errand == Errand::exit)
    return {"has reached the end of its script, perhaps because it ran out of batches", std::string(same_batches),
            true};
  if (const auto loop = loop_left(rank.stack, waiters); loop && rank.activity >= Activity::sleeping) {
    return {fmt::format("has left the loop at {} and is idle{}, perhaps because it ran out of batches",
                        loop->position(), at),
            std::string(same_batches)};
  }
  if (errand == Errand::lock) return {"waits for a lock, a queue or a thread" + at};
  if (errand == Errand::subprocess) return {"waits for a program that it started" + at};
  if (errand == Errand::network) return {"waits for a server" + at};
  if (errand == Errand::device && rank.has_nccl && !rank.has_moved)
    return {"waits for its GPU" + at, "If it lasts, a kernel hangs: see nvidia-smi there, and dmesg for an Xid."};
  return {(rank.activity == Activity::sleeping  ? "sleeps"
           : rank.activity == Activity::waiting ? "is idle"
                                                : "is busy") +
          at};
}

// Whether they might themselves wait for a rank, in a call that no source shows.
bool may_be_victims(const Standstill& standstill, const RankIndexes& ranks) {
  const auto& job = standstill.job;
  if (ranks.size() < 2 || is_elsewhere(job.ranks[ranks.front()])) return false;
  const auto has_unnamed = [](const RunningProcess& each) { return !each.is_watched && each.pid == 0 && !each.rank; };
  if (job.source == CallSource::ras)
    return std::ranges::any_of(job.ranks, has_unnamed) && standstill.waits.calls.size() > 1;
  return !job.uses_nccl() &&
         std::ranges::any_of(job.ranks, [](const RunningProcess& each) { return each.trace().has_transfers(); });
}

std::string lateness_text(const Standstill& standstill, const RankIndexes& ranks) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto who = capitalised(ranks_text(job, ranks));
  if (const auto* call = waits.call_awaiting(ranks.front()))
    return fmt::format("{} never entered {}", who, call->title);
  if (std::ranges::any_of(waits.ranks, &RankWait::waits))
    return fmt::format("{} {} the others waiting", who, ranks.size() == 1 ? "keeps" : "keep");
  const auto quiet = quiet_for(job.ranks[ranks.front()]);
  return fmt::format("{} {} made no progress for {}", who, ranks.size() == 1 ? "has" : "have",
                     quiet ? duration_text(*quiet) : "at least " + duration_text(job.watched));
}

}  // namespace

Finding stalled_ranks(const Standstill& standstill, const RankIndexes& ranks) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  const auto& first = job.ranks[ranks.front()];
  const auto* call = waits.call_awaiting(ranks.front());
  const auto cause = cause_of(first, call != nullptr ? job.ranks[call->inside.front()].stack : Stack{});
  const auto lasted =
      job.source == CallSource::rings ? std::max(waits.lasted, quiet_for(first).value_or(0s)) : waits.lasted;
  const bool is_error =
      waits.has_timed_out || cause.is_never_planned || (cause.is_stuck_if_it_lasts && lasted >= too_long_for_io);
  Finding finding{.code = Code::rank_stalled,
                  .severity = is_error ? Severity::error : Severity::warning,
                  .summary = lateness_text(standstill, ranks),
                  .fix = {.text = cause.advice, .commands = cause.commands},
                  .symptoms = victims_text(job, waits, ranks)};
  if (!cause.text.empty())
    finding.summary += fmt::format(". {} {}", ranks.size() == 1 ? "It" : capitalised(first.name()), cause.text);
  if (!finding.symptoms.empty())
    finding.summary +=
        waits.has_timed_out ? ". The others timed out" : ". The others have waited " + standstill.lasted_text();
  blame(finding, job, ranks);
  for (const auto& worker : first.loader_workers) {
    if (const auto* place = place_in(worker.stack); place != nullptr && finding.evidence.size() < most_evidence)
      finding.evidence.push_back(fmt::format("its DataLoader's worker {}: at {}", worker.pid, place_text(*place)));
  }
  // Where most work and one waits, that one may be early.
  const bool do_most_work = 2 * ranks.size() > job.ranks.size() && first.is_watched && first.activity == Activity::busy;
  if (may_be_victims(standstill, ranks)) finding.summary += ". Some of them may only be waiting for another rank";
  if (do_most_work || may_be_victims(standstill, ranks)) {
    finding.is_undetermined = true;
    finding.ranks.clear();
    finding.nodes.clear();
  }
  return finding;
}

}  // namespace ddpdoctor
