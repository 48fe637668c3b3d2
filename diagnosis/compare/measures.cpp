#include "diagnosis/compare/measures.h"

#include <fmt/format.h>

#include "diagnosis/bench/speed.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"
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
constexpr double baseline_share = 1 - Bars{}.error;
constexpr MeasureKind link{"link_bytes_per_second", "A node's best rate to or from a peer", bytes_a_second,
                           baseline_share};
constexpr MeasureKind slowest_link{"slowest_link_bytes_per_second", "The rate of the slowest path between two nodes",
                                   bytes_a_second, baseline_share};
constexpr MeasureKind uplink{"uplink_bytes_per_second", "The rate out of a group of nodes when all of them send",
                             bytes_a_second, baseline_share};
constexpr MeasureKind compute{"compute_flops", "A device's rate in the matrix product", flops_text, baseline_share};
constexpr MeasureKind host_copy{"host_copy_bytes_per_second", "The rate of a copy from the host to a GPU",
                                bytes_a_second, baseline_share};
constexpr MeasureKind bus{"bus_bytes_per_second", "Bus bandwidth at the largest size", bytes_a_second, baseline_share};
constexpr MeasureKind brief_bus{bus.name, bus.help, bus.text, group_share};
constexpr MeasureKind latency{"latency_seconds", "A collective's time at the smallest size", time_text, 0.25, true};
constexpr MeasureKind images{"train_images_per_second", "The whole group's rate in training", images_text, group_share};
constexpr MeasureKind accuracy{"train_accuracy_ratio", "The share of held-out images that were classified correctly",
                               percent_text, 0};

std::string group_text(const Roster& roster, Backend backend, Tensors tensors) {
  const int each = sweep_ranks(roster);
  return fmt::format("{} {}, {} on {}{}", name_of(backend), name_of(tensors),
                     count_of(static_cast<std::size_t>(total_ranks(roster)), "rank"),
                     count_of(node_names(roster).size(), "node"),
                     each < total_ranks(roster) ? fmt::format(", in groups of {}", each) : "");
}

bool has_busy_cpus(const RunFacts& facts) {
  return facts.smoke &&
         std::ranges::any_of(facts.smoke->nodes, [](const NodeState& node) { return node.load.cpus > busy_cpu_share; });
}

// A node's own rate is its best, which a slow peer doesn't lower. What lies between nodes shows in the slowest path.
void add_links(const RunFacts& facts, const LinkSurvey& survey, std::vector<Measure>& measures) {
  const auto outcome = links_of(facts, survey);
  std::set<Position> unstarved;
  for (const auto& test : survey.tests) {
    if (!test.result.was_starved) unstarved.insert({test.from, test.to});
  }
  const auto was_disturbed = [&](Position node, Rate rate) {
    const auto& load = state_of(facts, node).load;
    return !unstarved.contains(node) ||
           (survey.is_rdma() ? load.rdma_traffic : load.traffic) > rate * (1 - baseline_share);
  };
  for (const auto& [node, rates] : outcome.nodes) {
    for (const bool sends : {false, true}) {
      const auto rate = (sends ? rates.out : rates.in).rate;
      measures.push_back(
          {&link,
           fmt::format("{} over {}", sends ? "Sending" : "Receiving", survey.network),
           {{"node", facts.roster[node].node}, {"network", survey.network}, {"direction", sends ? "out" : "in"}},
           rate.bytes_per_second,
           std::nullopt,
           was_disturbed(node, rate)});
    }
  }
  const auto [from, to] = outcome.slowest;
  const Labels network{{"network", survey.network}};
  measures.push_back({&slowest_link, "The slowest path over " + survey.network, network,
                      outcome.slowest_rate.bytes_per_second, std::nullopt,
                      was_disturbed(from, outcome.slowest_rate) || was_disturbed(to, outcome.slowest_rate)});
  if (const auto* found = first_where(outcome.uplinks, [](const Uplink& each) { return each.pairs > 0; }))
    measures.push_back({&uplink, "The uplink over " + survey.network, network, found->together.bytes_per_second});
}

void add_smoke(const RunFacts& facts, std::vector<Measure>& measures) {
  for (const auto& survey : facts.smoke->links) add_links(facts, survey, measures);
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    Labels labels{{"node", facts.roster[product.member].node}, {"device", device_name(product)}};
    if (product.precision != DataType::float32) labels.emplace("precision", name_of(product.precision));
    measures.push_back({&compute, "The matrix product on " + device_name(product) + precision_text(product), labels,
                        product.flops, std::nullopt, device.is_busy});
  }
  for (const auto& path : copy_speeds(facts)) {
    if (path.from) continue;
    const auto device = fmt::format("cuda:{}", path.to.value_or(0));
    measures.push_back({&host_copy,
                        "The copy from the host to " + device,
                        {{"node", facts.roster[path.member].node}, {"device", device}},
                        path.rate});
  }
  const auto& team = facts.team();
  const auto rate = group_figures(facts).bus_bandwidth;
  if (!rate) return;
  // Its size is not a label, since a slower group stops at a smaller one.
  measures.push_back({&brief_bus,
                      "The group's allreduce",
                      {{"operation", operation_text({Collective::allreduce})},
                       {"group", group_text(team.roster, backend_of(team.roster), tensors_of(team.roster))}},
                      rate->bytes_per_second,
                      std::nullopt,
                      has_busy_cpus(facts)});
}

// Of the rows with one size, over both placements and all cycles.
struct Times {
  Latency mean{};
  Latency best = Latency::max();  // median
  Latency worst{};                // 99th percentile
};

Times times_at(const std::vector<Row>& rows, const Step& step) {
  Times times;
  int count = 0;
  for (const auto& row : rows) {
    if (row.step != step) continue;
    times = {times.mean + row.mean_time(), std::min({times.best, row.in_place.p50, row.out_of_place.p50}),
             std::max({times.worst, row.in_place.p99, row.out_of_place.p99})};
    ++count;
  }
  times.mean /= std::max(count, 1);
  return times;
}

void add_sweep(const RunFacts& facts, std::vector<Measure>& measures) {
  const auto& bench = *facts.bench;
  const int ranks = sweep_ranks(facts.roster);
  const auto group = group_text(facts.roster, bench.backend, bench.tensors);
  std::map<std::string, std::map<std::uint64_t, Step>> series;
  for (const auto& row : bench.rows) {
    const auto& step = row.step;
    if (step.count > 0 || step.operation.collective == Collective::barrier)
      series[operation_text(step.operation)].emplace(step.count, step);
  }
  for (const auto& entry : series) {
    const auto add = [&](const MeasureKind& kind, const Step& step, const auto& value_of) {
      const auto [mean, best, worst] = times_at(bench.rows, step);
      measures.push_back({&kind,
                          fmt::format("{} at {}", entry.first, bytes_text(step.size(ranks))),
                          {{"operation", entry.first}, {"size", std::to_string(step.size(ranks))}, {"group", group}},
                          value_of(mean),
                          value_of(worst),
                          false,
                          value_of(best)});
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
