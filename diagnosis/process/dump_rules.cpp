#include "diagnosis/process/dump_rules.h"

#include "diagnosis/process/analyser.h"
#include "diagnosis/rules.h"
#include "facts/process/rhythm.h"

namespace ddpdoctor {
namespace {

Latency last_call_of(const RecorderDump& dump) {
  return dump.trace.calls.empty() ? dump.written : dump.trace.calls.back().time;
}

// The usual name holds no job's id, so a folder can have an earlier job's files. The latest job is the one judged.
Strings drop_earlier_jobs(std::vector<RecorderDump>& dumps) {
  constexpr Latency clocks_apart = 2min;
  std::ranges::stable_sort(dumps, std::greater(), last_call_of);
  auto start = last_call_of(dumps.front());
  std::set<int> ranks;
  Strings dropped;
  std::erase_if(dumps, [&](const RecorderDump& dump) {
    const bool is_earlier = !dump.trace.calls.empty() && last_call_of(dump) + clocks_apart < start;
    if (is_earlier || !ranks.insert(dump.rank).second) return dropped.push_back(shown(dump.file)), true;
    if (!dump.trace.calls.empty()) start = std::min(start, dump.first_call);
    return false;
  });
  return dropped;
}

// Gloo marks a call that has timed out as it does one that ended, so a rank's last step may have been either.
void doubt_last_step(RecorderDump& dump) {
  auto& trace = dump.trace;
  if (trace.calls.empty()) return;
  const auto has_ended = [](const RecordedCall& call) { return call.state == CallState::ended; };
  const auto first_unended = std::ranges::find_if_not(trace.calls, has_ended);
  if (first_unended != trace.calls.end()) {
    if (dump.timeout > 0s && dump.written - first_unended->time >= dump.timeout &&
        dump.written - first_unended->time < dump.timeout + 2min)
      first_unended->state = CallState::timed_out;
    // It marks a call only a moment after the script has gone on from it.
    if (trace.groups[first_unended->group].is_gloo() && dump.written - first_unended->time < 200ms)
      first_unended->state = CallState::unsure;
    return;
  }
  const auto count = std::clamp<std::size_t>(rhythm_of(trace).period, 1, trace.calls.size());
  for (auto& call : std::span(trace.calls).last(count)) {
    if (trace.groups[call.group].is_gloo()) call.state = CallState::unsure;
  }
}

RunningJob job_of(std::vector<RecorderDump> dumps) {
  std::ranges::sort(dumps, {}, &RecorderDump::rank);
  const auto size = std::max(std::ranges::max(dumps, {}, &RecorderDump::world_size).world_size, dumps.back().rank + 1);
  RunningJob job{.source = CallSource::dumps};
  for (auto& dump : dumps) {
    Ring ring{.state = RingState::read, .read_at = dump.written};
    const auto& calls = dump.trace.calls;
    const auto* unended = first_where(calls, [](const RecordedCall& call) { return call.state != CallState::ended; });
    ring.has_ended = unended == nullptr;
    if (!calls.empty()) ring.last_call = dump.trace.title_of(ring.has_ended ? calls.back() : *unended);
    doubt_last_step(dump);
    ring.trace = std::move(dump.trace);
    // Gloo doesn't list its groups, but every rank is in this one.
    if (ring.trace.membership_in("0") == nullptr) ring.trace.memberships.push_back({"0", dump.rank, size});
    const bool has_nccl = !std::ranges::all_of(ring.trace.groups, &RecordedGroup::is_gloo);
    job.ranks.push_back({{.rank = dump.rank,
                          .world_size = size,
                          .has_nccl = has_nccl,
                          .stack = std::move(dump.stack),
                          .ring = std::move(ring)},
                         "",
                         {},
                         0,
                         false});
  }
  return job;
}

std::optional<Finding> why_no_answer(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  if (standstill.groups.all().empty()) {
    return not_tested("The dumps hold no collective",
                      "Before PyTorch 2.11 the recorder is off unless TORCH_FR_BUFFER_SIZE and "
                      "TORCH_NCCL_TRACE_BUFFER_SIZE are set.");
  }
  if (waits.is_inconsistent)
    return not_tested("The dumps were written at different moments, while the job went on",
                      "Write the dumps while the job hangs, or run `ddpdoctor ps` while it hangs.");
  if (const auto missing = job.unseen(); !missing.empty()) {
    return not_tested(fmt::format("The dumps show no rank at fault, but those of {} {} are missing",
                                  missing.size() == 1 ? "rank" : "ranks", number_ranges(missing).substr(0, 200)),
                      "Run `ddpdoctor explain` again with those dumps too. By default each node keeps its own, in "
                      "~/.cache/torch or /tmp.");
  }
  const bool is_alone = job.ranks.size() == 1 && job.first().trace().memberships.front().first == std::nullopt;
  return is_alone ? std::optional(not_tested("One rank's dump shows nothing by itself",
                                             "Run `ddpdoctor explain` again with the other ranks' dumps too."))
                  : std::nullopt;
}

}  // namespace

DumpOutcome judge_dumps(std::vector<RecorderDump> dumps) {
  const auto dropped = drop_earlier_jobs(dumps);
  const auto job = job_of(std::move(dumps));
  const Standstill standstill(job, nullptr);
  DumpOutcome outcome{.finding = analyse(standstill),
                      .notes = {"Read the flight recorder of " + count_of(job.ranks.size(), "rank")}};
  if (!outcome.finding) outcome.finding = why_no_answer(standstill);
  if (!dropped.empty())
    outcome.notes.push_back("Left out, as an earlier job's or a rank's second dump: " + list_of(dropped, 3));
  return outcome;
}

}  // namespace ddpdoctor
