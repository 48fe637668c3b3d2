
#include "commands/smoke/stages.h"
#include "facts/launch/job.h"
#include "trials/rank_trial.h"

namespace ddpdoctor {
namespace {

Bytes largest_size(Inquiry& inquiry, const RunFacts& facts) {
  constexpr int buffers = 2;
  Bytes largest = uses_nccl(facts.roster) ? largest_group_test : largest_group_test / 4;
  const auto memory = tightest_memory(facts.roster, inquiry.collect(inquiry.ask_all(MemoryRequest{})), buffers);
  if (memory) largest = std::min(largest, memory->largest_size);
  for (const auto& copies : facts.devices.copies) {
    for (const auto& copy : copies) {
      if (!copy.from) largest = std::min(largest, copy.free_memory / 2 / buffers);
    }
  }
  return largest;
}

}  // namespace

GroupTest test_group(Inquiry& inquiry, const RunFacts& facts, Duration time, const Callback& meanwhile) {
  const auto start = Clock::now();
  const auto& roster = facts.roster;
  GroupTest test{.backend = backend_of(roster)};
  const auto largest = largest_size(inquiry, facts);
  meanwhile();
  test.failures = start_job_ranks(inquiry, facts, test.backend, tensors_of(roster)).failures;
  for (Bytes size = 1 << 20; test.failures.empty() && !inquiry.is_disturbed(); size *= 4) {
    const auto row_start = Clock::now();
    const auto step = Step::fitting({Collective::allreduce}, size, total_ranks(roster));
    const auto result =
        measure_row(inquiry, {.step = step, .limit = inquiry.timing().timeout}, group_test_method, meanwhile);
    test.failures = result.failures;
    if (!test.failures.empty() || inquiry.is_disturbed()) break;
    const auto& row =
        test.row.emplace(Row{step, result.out_of_place.summary(Average::mean), result.in_place.summary(Average::mean)});
    const bool is_wrong = row.out_of_place.wrong.first || row.in_place.wrong.first;
    // By then, latency is a small part of the time.
    if (is_wrong || row.in_place.time > 50ms || 4 * size > largest || since(start) + (4 * since(row_start)) > time)
      break;
  }
  inquiry.confirm();
  return test;
}

}  // namespace ddpdoctor
