
#include "commands/smoke/stages.h"
#include "diagnosis/smoke/rules.h"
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

// Of members that follow each other, from `first` on and round to it again. They are about equally large.
std::vector<Positions> parts_of(const Roster& roster, Position first) {
  const int most = std::min(roster.front().launch.smoke->group_size, limits::ranks);
  int ranks_left = total_ranks(roster);
  int ranks = 0;
  int share = 0;
  std::vector<Positions> parts;
  for (Position n = 0; n < roster.size(); ++n) {
    const auto i = (first + n) % roster.size();
    const int own = roster[i].launch.local_ranks;
    if (ranks >= share || ranks + own > most) {
      const int count = (ranks_left + most - 1) / most;
      share = (ranks_left + count - 1) / count;
      parts.emplace_back();
      ranks = 0;
    }
    parts.back().push_back(i);
    ranks += own;
    ranks_left -= own;
  }
  return parts;
}

// Side by side.
std::vector<PartTest> test_parts(Inquiry& inquiry, const RunFacts& facts, const std::vector<Positions>& parts,
                                 Duration time, const Callback& meanwhile) {
  const auto start = Clock::now();
  const auto backend = backend_of(facts.roster);
  const auto largest = largest_size(inquiry, facts);
  meanwhile();
  std::vector<RankGroup> groups;
  groups.reserve(parts.size());
  for (const auto& members : parts) groups.push_back(job_ranks(facts, members, backend, tensors_of(facts.roster)));
  std::vector<PartTest> tests;
  for (auto& run : run_groups(inquiry, groups)) {
    Positions members;
    for (const auto& seat : groups[tests.size()]) members.push_back(seat.member);
    tests.push_back({members, {.backend = backend, .failures = std::move(run.failures)}});
  }
  const auto has_failed = [](const PartTest& part) { return !part.test.failures.empty(); };
  bool is_done = std::ranges::any_of(tests, has_failed);
  for (Bytes size = 1 << 20; !is_done && !inquiry.is_disturbed(); size *= 4) {
    const auto row_start = Clock::now();
    const auto step = Step::fitting({Collective::allreduce}, size, groups.front().front().place.world_size);
    const auto results =
        measure_rows(inquiry, groups, {.step = step, .limit = inquiry.timing().timeout}, group_test_method, meanwhile);
    is_done = 4 * size > largest || since(start) + (4 * since(row_start)) > time;
    for (std::size_t g = 0; g < groups.size() && !inquiry.is_disturbed(); ++g) {
      const auto& result = results[g];
      auto& test = tests[g].test;
      test.failures = result.failures;
      is_done |= !test.failures.empty();
      if (!test.failures.empty() || std::cmp_less(result.in_place.ranks.size(), groups[g].front().place.world_size))
        continue;
      const auto& row = test.row.emplace(
          Row{step, result.out_of_place.summary(Average::mean), result.in_place.summary(Average::mean)});
      // By then, latency is a small part of the time.
      is_done |= row.out_of_place.wrong.first || row.in_place.wrong.first || row.in_place.time > 50ms;
    }
  }
  inquiry.confirm();
  return tests;
}

}  // namespace

void test_group(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& meanwhile) {
  auto& smoke = facts.smoke.value();
  if (!is_tested_in_parts(facts.roster)) {
    smoke.collective = test_parts(inquiry, facts, {everyone(facts.roster)}, time, meanwhile).front().test;
    return;
  }
  // The second set straddles the first, so that ranks meet across each boundary too.
  const auto parts = parts_of(facts.roster, 0);
  smoke.parts = test_parts(inquiry, facts, parts, time / 2, meanwhile);
  append(smoke.parts,
         test_parts(inquiry, facts, parts_of(facts.roster, parts.front().size() / 2), time / 2, meanwhile));
}

}  // namespace ddpdoctor
