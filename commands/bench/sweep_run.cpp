#include "commands/bench/sweep.h"
#include "diagnosis/bench/hops.h"
#include "facts/launch/job.h"
#include "facts/limits.h"
#include "predict/workarounds.h"
#include "system/containers.h"
#include "trials/rank_trial.h"

namespace ddpdoctor {
namespace {

// From each node to the next, in rounds in which no node takes part twice. On one node, between two of its ranks.
std::vector<std::vector<Hop>> hop_rounds(const Roster& roster, const std::vector<std::size_t>& lanes) {
  const auto ring = ranks_by_node(roster);
  if (total_ranks(roster) == 1) return {};
  if (ring.size() == 1) return {{Hop{0, 1}}};
  std::vector<std::vector<Hop>> rounds(2 + (ring.size() % 2));
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const bool is_last = i + 1 == ring.size();
    for (const auto lane : lanes)
      rounds[is_last ? rounds.size() - 1 : i % 2].push_back({ring[i][lane], ring[is_last ? 0 : i + 1][lane]});
  }
  return rounds;
}

class SweepRun {
 public:
  explicit SweepRun(const Lead& lead)
      : inquiry_(lead.inquiry),
        roster_(inquiry_.roster()),
        facts_(lead.facts),
        lead_(lead),
        sweep_(*agreed_sweep(roster_)),
        ranks_(sweep_ranks(roster_)),
        first_rank_(first_ranks(roster_)),
        bench_(facts_.bench.emplace(BenchFacts{.backend = backend_of(roster_), .tensors = tensors_of(roster_)})) {}

  void run() {
    bench_.memory = tightest_memory(roster_, memory_pools(), buffers_needed(sweep_));
    const auto steps = planned_steps(roster_, bench_);
    if (steps.empty()) return;
    start_ranks();
    std::erase_if(bench_.failures, [](const RankFailure& failure) { return !failure.ends_the_rank(); });
    sweep_.transport == Transport::ibverbs ? take_rdma_hops() : measure_hops();
    if (has_failed()) return;
    has_started_ = true;
    lead_.share();
    for (const auto& step : steps) {
      const auto result = perform({.step = step, .limit = limit_for(step)});
      if (has_failed()) return;
      bench_.rows.push_back(
          {step, result.out_of_place.summary(sweep_.average), result.in_place.summary(sweep_.average)});
      tell(bench_.rows.back());
    }
  }

 private:
  // With each new row, and with none about once a second.
  void tell(const std::optional<Row>& row) const {
    lead_.coordinator.broadcast(ProgressNews{row});
    if (has_started_) lead_.observer.on_progress(facts_);
  }

  bool has_failed() const { return inquiry_.is_disturbed() || !bench_.failures.empty(); }

  // NCCL's buffers are on the GPU alone, and Gloo's have a pinned twin.
  std::vector<std::vector<MemoryPool>> memory_pools() {
    constexpr Bytes for_nccl = Bytes{1} << 30U;
    auto pools = bench_.backend == Backend::gloo ? inquiry_.collect(inquiry_.ask_all(MemoryRequest{}))
                                                 : std::vector<std::vector<MemoryPool>>(roster_.size());
    for (Position i = 0; i < facts_.devices.copies.size(); ++i) {
      for (const auto& copy : facts_.devices.copies[i]) {
        const auto reserve = bench_.backend == Backend::nccl ? std::min(copy.free_memory / 2, for_nccl) : 0;
        if (!copy.from)
          pools[i].push_back({"", "its GPU " + std::to_string(copy.to), copy.free_memory - reserve, true});
      }
    }
    return pools;
  }

  void start_ranks() {
    const auto rails = chosen_rails(roster_, facts_.exam.nccl);
    groups_ = {job_ranks(facts_, everyone(roster_), bench_.backend, bench_.tensors, [&](Position i, RankPlace& place) {
      if (bench_.backend == Backend::gloo && sweep_.transport == Transport::ibverbs)
        place.fabric = Fabric::gloo_ibverbs;
      if (!rails[i].empty()) place.rail = rails[i].front();
    })};
    auto run = run_groups(inquiry_, groups_).front();
    bench_.pids = std::move(run.pids);
    bench_.failures = std::move(run.failures);
    bench_.transports = std::move(run.transports);
    bench_.routes = std::move(run.routes);
  }

  void measure_hops() {
    if (ranks_ < total_ranks(roster_)) return;  // ranks of different groups are not connected
    const auto can_send = [](const NcclView& view) { return NcclVersion{view.version}.is_at_least(7); };
    if (bench_.backend == Backend::nccl && !std::ranges::all_of(facts_.exam.nccl, can_send)) return;
    for (const auto& round : hop_rounds(roster_, lanes_of(facts_))) append(bench_.hops, measured(round));
    retest_slow_hops();
  }

  // Gloo has no sends over ibverbs, so the rates are those of the RDMA probe's writes on the same ports.
  void take_rdma_hops() {
    if (!facts_.devices.rdma) return;
    const auto& [rails, tests] = *facts_.devices.rdma;
    for (const auto& test : tests) {
      if (test.result.bandwidth <= Rate{} || test.from_rail != rails[test.from].front()) continue;
      bench_.hops.push_back({first_rank_[test.from], first_rank_[test.to], test.result.bandwidth});
    }
  }

  // Alone, so that a busy moment or a neighbour's test is not blamed on a link.
  void retest_slow_hops() {
    constexpr int most_retests = 16;
    for (int retests = 0; retests < most_retests && !has_failed(); ++retests) {
      const auto next = slow_hops(facts_).next;
      if (!next) return;
      append(bench_.retests, measured({*next}));
    }
  }

  std::vector<Hop> measured(const std::vector<Hop>& round) {
    const auto answers = perform({.hops = round, .limit = inquiry_.timing().timeout}).hops;
    std::vector<Hop> hops;
    for (const auto& hop : round) {
      const auto* found =
          first_where(answers, [&](const Hop& each) { return each.from == hop.from && each.rate > Rate{}; });
      if (found != nullptr) hops.push_back({hop.from, hop.to, found->rate});
    }
    return hops;
  }

  // Gloo's timeout covers a whole message, so a large one on a slow link is given the time that it needs.
  Duration limit_for(const Step& step) const {
    const auto timeout = inquiry_.timing().timeout;
    if (bench_.hops.empty()) return timeout;
    const auto slowest = std::ranges::min(bench_.hops, {}, &Hop::rate).rate;
    const double copies = 2.0 * std::min(ranks_, 16);
    const double needed = copies * static_cast<double>(step.size(ranks_)) / slowest.bytes_per_second;
    return timeout +
           std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(needed, seconds(limits::longest_wait))));
  }

  TaskResult perform(const RankTask& task) {
    if (has_failed()) return {};
    auto all = measure_rows(inquiry_, groups_, task, sweep_.method, [&] { tell(std::nullopt); }).front();
    bench_.failures = all.failures;
    return all;
  }

  Inquiry& inquiry_;
  const Roster& roster_;
  RunFacts& facts_;
  const Lead& lead_;
  bool has_started_ = false;
  const Sweep& sweep_;
  int ranks_;
  std::vector<int> first_rank_;
  BenchFacts& bench_;
  std::vector<RankGroup> groups_;
};

}  // namespace

void run_sweep(const Lead& lead) { SweepRun(lead).run(); }

}  // namespace ddpdoctor
