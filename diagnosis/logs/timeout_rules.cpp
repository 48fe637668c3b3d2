// For whom the ranks waited when a collective timed out, and why.
#include <functional>

#include <fmt/format.h>

#include "diagnosis/logs/records.h"
#include "diagnosis/logs/rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Where the waiting ranks are not all at one place, by the given measure.
std::optional<Case> split_case(const Lines& lines, const std::function<std::string(const Sighting&)>& place_of) {
  std::map<std::string, Lines> by_place;
  for (const auto* line : lines) {
    if (const auto place = place_of(*line); !place.empty()) by_place[place].push_back(line);
  }
  if (by_place.size() < 2) return std::nullopt;
  std::vector<std::pair<std::string, Lines>> sides(by_place.begin(), by_place.end());
  std::ranges::stable_sort(sides, {}, [](const auto& side) { return side.second.size(); });
  const bool has_majority = sides.back().second.size() > sides[sides.size() - 2].second.size();
  Case found{
      .finding = {
          .code = Code::collective_mismatch,
          .fix = {.text = "Every rank must call the same collectives in the same order. Look for a branch on the rank "
                          "or on the data, or uneven numbers of batches. A longer timeout won't help."}}};
  Strings places;
  for (const auto& [place, waiters] : sides) {
    Finding side;
    JobLog::blame(side, waiters);
    const auto who = JobLog::culprits_of(side);
    places.push_back(fmt::format("{} {}", who.empty() ? "some" : who, place));
    if (!has_majority || &waiters != &sides.back().second) append(found.lines, waiters);
  }
  if (has_majority) JobLog::blame(found.finding, found.lines);
  found.names_culprits = true;
  found.finding.summary = "The ranks timed out in different collectives: " + list_of(places, 3);
  return found;
}

// The launcher kills a rank that doesn't answer its SIGTERM.
std::optional<Case> unanswering_case(const JobLog& job, const std::set<int>& loud) {
  Case found{.finding = {.code = Code::rank_stalled},
             .lines = job.where([&](const Sighting& each) {
               return each.role() == Role::forced_exit && each.speaker.rank && !loud.contains(*each.speaker.rank);
             }),
             .names_culprits = true};
  if (found.lines.empty()) return std::nullopt;
  JobLog::blame(found.finding, found.lines);
  found.finding.summary = JobLog::culprits_of(found.finding) +
                          " kept the others waiting, and did not even answer the launcher's SIGTERM. Its exit code -9 "
                          "does not mean that memory ran out";
  found.finding.fix.text =
      "Check whether it was stopped, or stuck on a disk, a network file system or a driver. A longer timeout won't "
      "help.";
  return found;
}

// What the suspect said last. Lines with no rank are rank 0's, as progress bars are.
const Sighting* last_word_of(const JobLog& job, const std::set<int>& suspects) {
  auto lines = suspects.empty() ? Lines{} : job.last_lines_of(*suspects.begin());
  if (lines.empty() && (suspects.empty() || suspects.contains(0))) lines = job.last_lines_of(std::nullopt);
  return lines.empty() ? nullptr : lines.back();
}

// Whether one rank's work by itself explains the wait.
bool name_chore(const JobLog& job, const TimeoutRecord& timeout, Case& found) {
  auto& finding = found.finding;
  const auto* last = last_word_of(job, finding.ranks);
  if (last == nullptr) return false;
  auto chore = chore_in(*last);
  // A bar that began about when the others began to wait.
  const auto running = running_time_in(*last);
  if (chore == Chore::none && running && timeout.limit && timeout.is_early() && *running > *timeout.limit / 2)
    chore = Chore::own_work;
  if (chore == Chore::none || (chore == Chore::finished && finding.ranks.empty())) return false;
  const auto who = finding.ranks.empty() ? "A rank" : JobLog::culprits_of(finding);
  const auto* const longer =
      " give init_process_group a longer timeout=[{!lightning}, which is ddp_timeout for transformers' "
      "Trainer][{?lightning}, through the strategy].";
  const auto tell = [&](std::string_view what, const std::string& advice) {
    finding.summary =
        fmt::format("{} {} while the others waited for it{}", who, what, timeout.is_barrier() ? " at a barrier" : "");
    finding.fix = job.advice({advice});
  };
  switch (chore) {
    case Chore::own_work:
      tell("was still at work by itself", std::string("Do that work beforehand, or") + longer);
      break;
    case Chore::preparing_data:
      tell("was still preparing data", std::string("Preprocess it beforehand, in a job of its own, or") + longer);
      break;
    case Chore::saving:
      tell("was still saving",
           std::string(
               "With FSDP or ZeRO, saving is a collective, so every rank must call it. If one rank writes by itself,") +
               longer);
      break;
    case Chore::evaluating:
      tell("was still evaluating",
           std::string(
               "Evaluate on every rank with equal numbers of batches, or on one with the model that DDP wraps, and") +
               longer);
      break;
    case Chore::compiling:
      tell("was still compiling",
           std::string(
               "Build it beforehand, and remove any lock that a killed job has left in ~/.cache/torch_extensions. Or") +
               longer);
      break;
    case Chore::finished:
      tell("had already finished", "Give every rank the same number of batches and epochs.");
      break;
    case Chore::none:
      break;
  }
  found.shown = {last};
  return true;
}

void tell_of_first_collective(const JobLog& job, const TimeoutRecord& timeout, bool are_all_waiting, Finding& finding) {
  finding.summary =
      timeout.is_of_ddps_start
          ? "DDP's first collective failed, and left \"0 params\" as its result. The ranks' models are not the problem"
      : are_all_waiting
          ? "Every rank in these logs entered the very first collective, and it never ran: no data moves between their "
            "GPUs"
          : "The very first collective timed out: a rank was late for it, or no data moves between the GPUs";
  finding.alternatives = {Code::gpu_peer_access, Code::unreachable_address, Code::rank_stalled};
  finding.fix =
      job.advice({"Try NCCL_P2P_DISABLE=1. If that fixes it, have ACS and the IOMMU switched off. Between nodes, "
                  "suspect the interface or RDMA port that NCCL chose.[{!all_logs} A rank that prepares data first can "
                  "also be too late: do that beforehand, or give a longer timeout=.]",
                  "NCCL_P2P_DISABLE=1"});
}

// A barrier is there to wait for somebody's work, unless only one rank called it.
void tell_of_barrier(const JobLog& job, const std::set<int>& waiters, Finding& finding) {
  finding.summary = fmt::format("{} waited at a barrier that another rank did not reach in time",
                                waiters.empty() ? "A rank" : JobLog::culprits_of({.ranks = waiters}));
  finding.alternatives = {Code::collective_mismatch, Code::rank_stalled};
  finding.fix = job.advice(
      "If another rank had long work of its own, such as preparing data, evaluating or saving, give init_process_group "
      "a longer timeout=. "
      "If not, a call that hides a barrier, such as save_checkpoint, is under a branch on the rank: call it on every "
      "rank.");
}

void tell_of_unknown_wait(const JobLog& job, const TimeoutRecord& timeout, bool are_all_waiting, Finding& finding) {
  using enum Code;
  const bool is_gloo = job.runs_on("gloo") && !job.runs_on("nccl");
  if (are_all_waiting) {
    finding.summary =
        job.runs_on("world_size")
            ? "Every rank in these logs was waiting, so none of them was late: data stopped moving between them"
            : "Every rank in these logs was waiting: either data stopped moving between them, or they waited for a "
              "higher rank that printed nothing";
    finding.alternatives = is_gloo ? std::vector{host_unreachable, mtu_black_hole, collective_mismatch}
                                   : std::vector{rdma_path, host_unreachable, gpu_hardware, collective_mismatch};
    finding.fix = job.advice(
        "Look for a lost link or node at that time[{!dmesg}, in dmesg on each node]. If it stops at the same step each "
        "time, the ranks' calls differ instead.[{!all_logs} If the job has more ranks, these were waiting for one of "
        "those.]");
    return;
  }
  finding.summary =
      "Ranks waited in a collective until it timed out, and these logs don't show which rank they waited for";
  finding.alternatives = {collective_mismatch, rank_stalled, host_unreachable};
  finding.fix = job.advice({fmt::format(
      "{} Or a rank ran out of batches, or evaluates or saves by itself: a longer timeout helps only if that work has "
      "no collective in it.[{{!all_logs}} Run `ddpdoctor explain` again with the logs of all ranks: a rank that "
      "printed no timeout is the suspect.] Start the job with `ddpdoctor run` to get the rank and source line of the "
      "next hang.",
      timeout.is_of_shards()
          ? "This gathers or scatters a sharded model, for which every rank must run the same modules in each step: "
            "look for a branch on the data, such as experts or an image tower that a batch doesn't use."
          : "Most often a rank skipped a call, through a branch on its rank or its data.")});
}

}  // namespace

std::optional<Case> timeout_case(const JobLog& job) {
  const auto lines = job.with({Role::timeout});
  if (lines.empty()) return std::nullopt;
  const auto victims = job.with({Role::timeout, Role::lost_peer});
  const auto loud = ranks_of(victims);
  if (auto unanswering = unanswering_case(job, loud)) return unanswering;

  const TimeoutRecord timeout(*lines.front());
  Case found{{.code = Code::collective_timeout}, lines, true};
  auto& finding = found.finding;
  // The ranks that DDP's check passed over say nothing, whether or not they were late.
  if (!timeout.is_of_ddps_start && blame_silent(job, victims, finding)) {
    if (name_chore(job, timeout, found)) return found;
    const bool are_here = std::ranges::all_of(finding.ranks, [&](int rank) { return job.has_written(rank); });
    finding.summary = fmt::format("{} never printed the timeout that the others did, so they were waiting for {}{}",
                                  JobLog::culprits_of(finding), finding.ranks.size() == 1 ? "it" : "them",
                                  are_here ? "" : ", unless its log is elsewhere");
    finding.fix.text =
        "See what it does next in the program: it may have run out of batches, skipped a call, or be stuck in its "
        "DataLoader. A longer timeout helps only if it was at work by itself, as on an evaluation or a checkpoint.";
    return found;
  }
  const auto in_code = [](const Sighting& each) { return each.user_code.empty() ? "" : "at " + each.user_code; };
  // NCCL counts each group's collectives, so only equal numbers compare.
  const auto in_call = [&](const Sighting& each) {
    if (!each.values.contains("step") || !each.values.contains("detail") ||
        each.value("step") != lines.front()->value("step"))
      return std::string();
    const bool has_one_size = (is_one_of<std::string>(each.value("detail"), {"ALLREDUCE", "BROADCAST"}) ||
                               TimeoutRecord(each).is_of_shards()) &&
                              each.values.contains("size");
    return is_one_of<std::string>(each.value("detail"), {"SEND", "RECV"})
               ? ""
               : fmt::format("in {}{}", each.value("detail"), has_one_size ? " of " + each.value("size") : "");
  };
  if (auto split = split_case(lines, in_call)) return split;
  // The first to give up cuts off the others, wherever they wait.
  if (auto split = split_case(victims, in_code)) return split;
  // Rank 0's progress bar shows no chore of its own if rank 0 waits too.
  if (!loud.contains(0) && name_chore(job, timeout, found)) return found;
  const bool are_all_waiting =
      loud.size() > 1 && loud.size() == job.ranks().size() && std::ranges::all_of(lines, [&](const Sighting* each) {
        return !each->values.contains("step") || TimeoutRecord(*each).number == timeout.number;
      });

  if (lines.front()->values.contains("name")) {
    finding.summary = "Ranks timed out waiting for the first rank of their group, usually rank 0, to call NCCL";
    finding.fix.text =
        "That rank had ended, or was still busy with something of its own, such as preparing data. Do such work "
        "beforehand, or give init_process_group a longer timeout=. With device_id=, it makes NCCL's connections at "
        "once, while all ranks are there.";
  } else if (timeout.is_first() && !job.has_trained()) {  // a group for an evaluation has its first late
    tell_of_first_collective(job, timeout, are_all_waiting, finding);
  } else if (timeout.is_barrier() && !are_all_waiting) {
    tell_of_barrier(job, loud, finding);
  } else {
    tell_of_unknown_wait(job, timeout, are_all_waiting, finding);
  }
  return found;
}

}  // namespace ddpdoctor
