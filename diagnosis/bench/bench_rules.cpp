
#include "diagnosis/bench/hops.h"
#include "diagnosis/bench/rules.h"
#include "diagnosis/bench/speed.h"
#include "diagnosis/ranks/rules.h"

namespace ddpdoctor {
namespace {

class BenchRules {
 public:
  explicit BenchRules(const RunFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        bench_(*facts.bench),
        sweep_(*roster_.front().launch.sweep),
        members_(members_by_rank(roster_)),
        ranks_(sweep_ranks(roster_)),
        steps_(planned_steps(roster_, bench_)) {}

  Findings findings() const {
    auto found = rank_failure_findings(roster_, bench_.failures, bench_.backend);
    for (auto& finding : found)
      finding.evidence.insert(finding.evidence.begin(), "The sweep stopped at " + sweep_stop_text(facts_));
    check_values(found);
    check_memory(found);
    check_hops(found);
    if (has_every_size()) check_gate(found);
    return found;
  }

 private:
  const std::string& node_of(int rank) const { return roster_[members_.at(static_cast<std::size_t>(rank))].node; }

  // Of one cycle at least.
  bool has_every_size() const {
    std::set<Step> missing(steps_.begin(), steps_.end());
    for (const auto& row : bench_.rows) missing.erase(row.step);
    return missing.empty();
  }

  void check_values(Findings& found) const {
    Finding finding{.code = Code::data_corruption,
                    .fix = {.text = "Repeat the sweep on halves of the group to find the node, and have its memory and "
                                    "network card tested."}};
    std::uint64_t count = 0;
    for (const auto& row : bench_.rows) {
      for (const auto* half : {&row.out_of_place, &row.in_place}) {
        count += half->wrong.count;
        const auto& wrong = half->wrong.first;
        if (!wrong || finding.evidence.size() == most_evidence) continue;
        finding.evidence.push_back(fmt::format("{}, {}, {}: element {} on rank {} ({}) is {}, not {}",
                                               operation_text(row.step.operation), bytes_text(row.step.size(ranks_)),
                                               half == &row.in_place ? "in place" : "out of place", wrong->element,
                                               wrong->rank, node_of(wrong->rank), wrong->found, wrong->expected));
      }
    }
    if (count == 0) return;
    finding.summary = fmt::format("The sweep gave {}; the ranks that saw them are not necessarily at fault",
                                  count_of(count, "wrong value"));
    found.push_back(std::move(finding));
  }

  void check_memory(Findings& found) const {
    if (!bench_.memory || steps_ == planned_steps(roster_, {})) return;
    const auto& memory = *bench_.memory;
    const auto& node = roster_[memory.member].node;
    // A gate is about the largest size that was asked for.
    const bool is_of_use =
        !sweep_.least_bandwidth && std::ranges::any_of(steps_, [](const Step& step) { return step.count > 0; });
    found.push_back(
        {.code = memory.pool.is_gpu ? Code::gpu_out_of_memory : Code::host_out_of_memory,
         .severity = is_of_use ? Severity::warning : Severity::error,
         .nodes = {node},
         .summary = fmt::format("Sizes above {} don't fit in memory on {}, and were left out",
                                bytes_text(memory.largest_size), node),
         .evidence = {fmt::format("{} leaves {} for {}, and each needs {} times the size", memory.pool.name,
                                  bytes_text(memory.pool.free),
                                  count_of(static_cast<std::size_t>(memory.ranks), "rank"), buffers_needed(sweep_))},
         .fix = {.text = "Ask for smaller sizes, run fewer ranks there, or raise the limit."},
         .symptom = ""});
  }

  void check_hops(Findings& found) const {
    const auto slow = slow_hops(facts_);
    if (slow.nodes.empty()) return;
    Finding finding{.code = Code::slow_link,
                    .severity = Severity::warning,
                    .fix = {.text = "Ask the administrator to look there for a link that negotiated a low speed, a "
                                    "rate limit or packet loss."}};
    for (const auto& hop : slow.tests) {
      if (finding.evidence.size() < most_evidence)
        finding.evidence.push_back(fmt::format("{} -> {}: {}", hop_end_text(facts_, hop.from),
                                               hop_end_text(facts_, hop.to), rate_text(hop.rate)));
    }
    finding.nodes = names_at(roster_, slow.nodes);
    finding.summary = fmt::format(
        "Data moves at {} on the way through {}, but at {} elsewhere, and a collective is only as fast as its slowest "
        "link",
        rate_text(std::ranges::min(best_hops(bench_), {}, &Hop::rate).rate), host_list(finding.nodes),
        rate_text(slow.usual));
    found.push_back(std::move(finding));
  }

  void check_gate(Findings& found) const {
    if (!sweep_.least_bandwidth) return;
    Finding finding{.code = Code::low_bandwidth,
                    .summary = fmt::format("Bus bandwidth is below the {:g} GB/s that --min-busbw asks for",
                                           sweep_.least_bandwidth->gigabytes())};
    const auto speed = speed_of(facts_);
    for (const auto& series : speed.series) {
      if (series.operation.collective == Collective::barrier || series.bus_bandwidth >= *sweep_.least_bandwidth)
        continue;
      if (finding.evidence.empty())
        finding.fix.text = series.bottleneck == Bottleneck::unknown
                               ? "Check whether the cores are busy. " + series.verdict
                               : std::string(trim(speed.verdict + " " + series.verdict));
      if (finding.evidence.size() == most_evidence) break;
      finding.evidence.push_back(fmt::format("{}: {:.3g} GB/s at {}", operation_text(series.operation),
                                             series.bus_bandwidth.gigabytes(), bytes_text(series.largest_size)));
    }
    if (!finding.evidence.empty()) found.push_back(std::move(finding));
  }

  const RunFacts& facts_;
  const Roster& roster_;
  const BenchFacts& bench_;
  const Sweep& sweep_;
  std::vector<Position> members_;
  int ranks_;
  std::vector<Step> steps_;
};

}  // namespace

Findings bench_findings(const RunFacts& facts) { return facts.bench ? BenchRules(facts).findings() : Findings{}; }

std::string sweep_stop_text(const RunFacts& facts) {
  const auto steps = planned_steps(facts.roster, *facts.bench);
  const auto done = facts.bench->rows.size();
  if (done >= steps.size()) return "";
  const auto size = steps[done].size(sweep_ranks(facts.roster));
  return fmt::format("{}, size {} ({}), after {} of {}", operation_text(steps[done].operation), size, bytes_text(size),
                     done, count_of(steps.size(), "row"));
}

}  // namespace ddpdoctor
