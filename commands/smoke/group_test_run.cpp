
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

// Groups of ranks that run side by side, and stay connected from one size to the next.
class PartRun {
 public:
  PartRun(Inquiry& inquiry, const RunFacts& facts, const std::vector<Positions>& parts, const Callback& meanwhile)
      : inquiry_(inquiry), meanwhile_(meanwhile), largest_(largest_size(inquiry, facts)) {
    const auto backend = backend_of(facts.roster);
    meanwhile();
    groups_.reserve(parts.size());
    for (const auto& members : parts) groups_.push_back(job_ranks(facts, members, backend, tensors_of(facts.roster)));
    for (auto& run : run_groups(inquiry, groups_)) {
      Positions members;
      for (const auto& seat : groups_[tests_.size()]) members.push_back(seat.member);
      tests_.push_back({members, {.backend = backend, .failures = std::move(run.failures)}});
    }
  }

  const std::vector<PartTest>& grow(Duration time) {
    for (bool is_done = false; !is_done && can_go_on();) {
      const auto row_start = Clock::now();
      size_ = std::max<Bytes>(4 * size_, 1 << 20);
      measure();
      // By 50 ms, latency is a small part of the time.
      is_done = 4 * size_ > largest_ || since(start_) + (4 * since(row_start)) > time ||
                std::ranges::any_of(
                    tests_, [](const PartTest& part) { return part.test.row && part.test.row->in_place.time > 50ms; });
    }
    return tests_;
  }

  bool can_go_on() const {
    return !inquiry_.is_disturbed() && std::ranges::none_of(tests_, [](const PartTest& part) {
      const auto& [backend, row, failures] = part.test;
      return !failures.empty() || (row && (row->out_of_place.wrong.first || row->in_place.wrong.first));
    });
  }

  // At the last size.
  const std::vector<PartTest>& measure() {
    const auto step = Step::fitting({Collective::allreduce}, size_, groups_.front().front().place.world_size);
    const auto results = measure_rows(inquiry_, groups_, {.step = step, .limit = inquiry_.timing().timeout},
                                      group_test_method, meanwhile_);
    for (std::size_t g = 0; g < groups_.size() && !inquiry_.is_disturbed(); ++g) {
      const auto& result = results[g];
      auto& test = tests_[g].test;
      test.failures = result.failures;
      if (test.failures.empty() && std::cmp_equal(result.in_place.ranks.size(), groups_[g].front().place.world_size))
        test.row = Row{step, result.out_of_place.summary(Average::mean), result.in_place.summary(Average::mean)};
    }
    return tests_;
  }

 private:
  Inquiry& inquiry_;
  const Callback& meanwhile_;
  Instant start_ = Clock::now();
  Bytes largest_;
  Bytes size_ = 0;
  std::vector<RankGroup> groups_;
  std::vector<PartTest> tests_;
};

std::vector<PartTest> test_parts(Inquiry& inquiry, const RunFacts& facts, const std::vector<Positions>& parts,
                                 Duration time, const Callback& meanwhile) {
  auto tests = PartRun(inquiry, facts, parts, meanwhile).grow(time);
  inquiry.confirm();
  return tests;
}

}  // namespace

void test_each_node(Inquiry& inquiry, RunFacts& facts, const Callback& meanwhile) {
  const auto fit = unblamed_members(facts.roster, all_findings(facts));
  std::vector<Positions> nodes;
  for (const auto& trial : facts.devices.nccl_nodes) {
    if (trial.has_passed_as_it_is() && trial.run.ranks > 1 && std::ranges::binary_search(fit, trial.members.front()))
      nodes.push_back(trial.members);
  }
  if (nodes.empty()) return;
  PartRun run(inquiry, facts, nodes, meanwhile);
  auto& tests = facts.smoke->node_tests;
  // A size that the budget had cut short would compare with no other run's. Each row ends within about a second.
  tests = run.grow(limits::longest_wait);
  const auto wants_more = [&] { return std::ranges::any_of(node_allreduce_speeds(facts), &GpuPath::is_wanted); };
  for (std::size_t attempts = 1; attempts < most_attempts && run.can_go_on() && wants_more(); ++attempts)
    append(tests, run.measure());
  inquiry.confirm();
}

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
