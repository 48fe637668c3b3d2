#include "diagnosis/compare/measures.h"

#include <fmt/format.h>

#include "diagnosis/bench/speed.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/train/outcome.h"
#include "facts/launch/job.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

std::string bytes_a_second(double rate) { return rate_text({rate}); }
std::string time_text(double time) { return latency_text(Latency(std::llround(time * 1e9))); }
std::string images_text(double rate) { return fmt::format("{:.0f} images/s", rate); }

// What waits for all ranks scatters more than one link or one device does.
constexpr double group_share = 0.5;
constexpr MeasureKind link{"link_bytes_per_second", "A node's best rate to or from a peer", bytes_a_second,
                           baseline_share};
constexpr MeasureKind compute{"compute_flops", "A device's rate in the matrix product", flops_text, baseline_share};
constexpr MeasureKind bus{"bus_bytes_per_second", "Bus bandwidth at the largest size", bytes_a_second, baseline_share};
constexpr MeasureKind brief_bus{bus.name, bus.help, bus.text, group_share};
constexpr MeasureKind latency{"latency_seconds", "A collective's time at the smallest size", time_text, 0.25, true};
constexpr MeasureKind images{"train_images_per_second", "The whole group's rate in training", images_text, group_share};
constexpr MeasureKind accuracy{"train_accuracy_ratio", "The share of held-out images that were right", percent_text, 0};

std::string group_text(const Roster& roster, Backend backend, Tensors tensors) {
  return fmt::format("{} {}, {} on {}", name_of(backend), name_of(tensors),
                     count_of(static_cast<std::size_t>(total_ranks(roster)), "rank"),
                     count_of(node_names(roster).size(), "node"));
}

bool has_busy_cpus(const RunFacts& facts) {
  return facts.smoke &&
         std::ranges::any_of(facts.smoke->nodes, [](const NodeState& node) { return node.load.cpus > busy_cpu_share; });
}

// The best of a node's tests, which a slow peer doesn't lower.
void add_links(const RunFacts& facts, const LinkSurvey& survey, std::vector<Measure>& measures) {
  std::map<std::pair<Position, bool>, const LinkResult*> best;
  for (const auto& test : survey.tests) {
    for (const auto& end : {std::pair{test.from, true}, {test.to, false}}) {
      auto& known = best[end];
      if (known == nullptr || known->rate < test.result.rate) known = &test.result;
    }
  }
  for (const auto& [end, result] : best) {
    const auto [member, sends] = end;
    const auto load = load_on(facts, member);
    const auto traffic = survey.is_rdma() ? load.rdma_traffic : load.traffic;
    measures.push_back(
        {&link,
         fmt::format("{} over {}", sends ? "Sending" : "Receiving", survey.network),
         {{"node", facts.roster[member].node}, {"network", survey.network}, {"direction", sends ? "out" : "in"}},
         result->rate.bytes_per_second,
         std::nullopt,
         result->was_starved || traffic > result->rate * (1 - baseline_share)});
  }
}

void add_smoke(const RunFacts& facts, std::vector<Measure>& measures) {
  for (const auto& survey : facts.smoke->links) add_links(facts, survey, measures);
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    measures.push_back({&compute,
                        "The matrix product on " + device_name(product),
                        {{"node", facts.roster[product.member].node}, {"device", device_name(product)}},
                        product.flops,
                        std::nullopt,
                        device.is_busy});
  }
  const auto& team = facts.team();
  if (!team.smoke || !team.smoke->collective || !team.smoke->collective->row) return;
  // Its size is not a label, since a slower group stops at a smaller one.
  const auto& [backend, row, failures] = *team.smoke->collective;
  const auto time = std::min(row->in_place.p50, row->out_of_place.p50);
  measures.push_back({&brief_bus,
                      "The group's allreduce",
                      {{"operation", operation_text(row->step.operation)},
                       {"group", group_text(team.roster, backend, tensors_of(team.roster))}},
                      row->step.bus_bandwidth(total_ranks(team.roster), time).bytes_per_second,
                      std::nullopt,
                      has_busy_cpus(facts)});
}

// Of the rows with one size, over both placements and all cycles: the best median, and the worst 99th percentile.
std::pair<Latency, Latency> times_at(const std::vector<Row>& rows, const Step& step) {
  std::pair times{Latency::max(), Latency::zero()};
  for (const auto& row : rows) {
    if (row.step != step) continue;
    times = {std::min({times.first, row.in_place.p50, row.out_of_place.p50}),
             std::max({times.second, row.in_place.p99, row.out_of_place.p99})};
  }
  return times;
}

void add_sweep(const RunFacts& facts, std::vector<Measure>& measures) {
  const auto& bench = *facts.bench;
  const int ranks = total_ranks(facts.roster);
  const auto group = group_text(facts.roster, bench.backend, bench.tensors);
  std::map<std::string, std::map<std::uint64_t, Step>> series;
  for (const auto& row : bench.rows) {
    const auto& step = row.step;
    if (step.count > 0 || step.operation.collective == Collective::barrier)
      series[operation_text(step.operation)].emplace(step.count, step);
  }
  for (const auto& entry : series) {
    const auto add = [&](const MeasureKind& kind, const Step& step, const auto& value_of) {
      const auto [best, worst] = times_at(bench.rows, step);
      measures.push_back({&kind,
                          fmt::format("{} at {}", entry.first, bytes_text(step.size(ranks))),
                          {{"operation", entry.first}, {"size", std::to_string(step.size(ranks))}, {"group", group}},
                          value_of(best),
                          value_of(worst)});
    };
    const auto& [smallest, largest] = std::tie(entry.second.begin()->second, entry.second.rbegin()->second);
    constexpr Bytes least_for_bandwidth = 1 << 20;
    const bool has_bandwidth = largest.size(ranks) >= least_for_bandwidth;
    if (smallest != largest || !has_bandwidth) add(latency, smallest, [](Latency time) { return seconds(time); });
    if (has_bandwidth)
      add(bus, largest, [&, step = largest](Latency time) { return step.bus_bandwidth(ranks, time).bytes_per_second; });
  }
}

void add_training(const Roster& roster, const TrainRun& run, bool is_busy, std::vector<Measure>& measures) {
  const auto& training = *roster.front().launch.training;
  const auto outcome = outcome_of(roster, run);
  const Labels labels{{"engine", std::string(name_of(run.engine))},
                      {"model", std::string(name_of(training.model))},
                      {"data", std::string(name_of(outcome.data.kind))},
                      {"batch_size", std::to_string(training.batch_size)},
                      {"group", group_text(roster, run.backend, run.tensors)}};
  const auto title = fmt::format("Training {} in {}", name_of(training.model), title_of(run.engine));
  if (outcome.images_per_second) measures.push_back({&images, title, labels, *outcome.images_per_second, {}, is_busy});
  if (outcome.accuracy) measures.push_back({&accuracy, title, labels, *outcome.accuracy});
}

}  // namespace

std::vector<Measure> measures_of(const RunFacts& facts) {
  std::vector<Measure> measures;
  if (facts.smoke) add_smoke(facts, measures);
  if (facts.bench) add_sweep(facts, measures);
  for (const auto& run : facts.team().training) add_training(facts.team().roster, run, has_busy_cpus(facts), measures);
  return measures;
}

}  // namespace ddpdoctor
