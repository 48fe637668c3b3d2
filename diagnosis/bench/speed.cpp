#include "diagnosis/bench/speed.h"

#include <bit>

#include <fmt/format.h>

#include "diagnosis/bench/hops.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr double good_share = 0.75;     // of the step before; protocol overhead and noise stay above it
constexpr Bytes ddp_bucket = 25 << 20;  // DistributedDataParallel's default

// Of rank 0's group.
std::vector<std::size_t> nodes_by_rank(const Roster& roster) {
  std::map<std::string_view, std::size_t> numbers;
  std::vector<std::size_t> nodes;
  const auto members = members_by_rank(roster);
  for (const int rank : roster.front().launch.sweep->split.group_of(0, total_ranks(roster)))
    nodes.push_back(
        numbers.try_emplace(roster[members[static_cast<std::size_t>(rank)]].node, numbers.size()).first->second);
  return nodes;
}

Series series_of(const std::vector<const Row*>& rows, int ranks) {
  struct Total {
    Step step;
    double out_of_place = 0;
    double in_place = 0;
    int count = 0;
  };
  std::map<Bytes, Total> totals;
  for (const Row* row : rows) {
    auto& total = totals[row->step.size(ranks)];
    total = {row->step, total.out_of_place + seconds(row->out_of_place.time),
             total.in_place + seconds(row->in_place.time), total.count + 1};
  }
  const auto& [largest, last] = *totals.rbegin();
  Series series{.operation = last.step.operation,
                .largest_size = largest,
                .bus_bandwidth = last.step.bus_bandwidth(
                    ranks, from_seconds((last.out_of_place + last.in_place) / (2 * last.count)))};
  for (const auto& [size, total] : totals) {
    if (size > 0 || series.operation.collective == Collective::barrier)
      series.in_place[size] = from_seconds(total.in_place / total.count);
  }
  series.fit = fit_to(series.in_place);
  return series;
}

std::string algorithm_note(Collective collective, double share, Backend backend) {
  if (share > 0.95) return "";
  const auto* algorithm = backend == Backend::nccl              ? "This pattern of sends"
                          : collective == Collective::broadcast ? "Gloo's tree"
                          : collective == Collective::reduce_scatter
                              ? "On Gloo, PyTorch implements this as a full allreduce, which"
                              : "Gloo's algorithm";
  return fmt::format(" {} can reach about {:.0f}% of the point-to-point rate on this group.", algorithm, share * 100);
}

bool loses_at_link(const Speed& speed) {
  return speed.usual_pair || (speed.link && speed.pair && *speed.pair / *speed.link < good_share);
}

std::string link_verdict(const Speed& speed) {
  if (speed.usual_pair) {
    return fmt::format(
        "Speed is lost before any collective: the slowest hop between nodes gets {}, and a typical hop gets {}.",
        rate_text(*speed.pair), rate_text(*speed.usual_pair));
  }
  if (!speed.link || !speed.pair) return "";
  const double share = *speed.pair / *speed.link;
  if (share > 1) return "The link carries more than its stated speed, as virtual links do.";
  if (!loses_at_link(speed))
    return fmt::format("One connection gets {:.0f}% of the link's speed, which is good.", share * 100);
  return fmt::format(
      "Speed is lost before any collective: one connection gets {:.0f}% of the link's speed. Look for a slower switch "
      "port, a rate limit, other traffic or a busy core.",
      share * 100);
}

// What a collective's share is a share of.
struct Reach {
  Backend backend;
  bool is_split = false;
  std::size_t lanes = 1;
  int ranks = 1;
  bool is_through_host = false;
  std::optional<Rate> between_nodes;  // over all lanes
  std::optional<Rate> between_gpus;   // the slowest copy, where NCCL makes only direct ones
};

Reach reach_of(const RunFacts& facts, const Speed& speed) {
  const auto& bench = *facts.bench;
  Reach reach{bench.backend, facts.roster.front().launch.sweep->split.operand != 0, lanes_of(facts).size(),
              sweep_ranks(facts.roster), contains(bench.transports, "SHM")};
  // A ring goes at its slowest lane's pace.
  if (speed.pair)
    reach.between_nodes = speed.usual_pair ? *speed.pair * static_cast<double>(reach.lanes) : rate_of_all_lanes(facts);
  if (facts.devices.health.empty() || !contains(bench.transports, "P2P") || reach.is_through_host) return reach;
  for (const auto& copies : facts.devices.copies) {
    for (const auto& copy : copies) {
      if (copy.from && copy.outcome == CopyOutcome::passed) keep_least(reach.between_gpus, std::optional(copy.rate));
    }
  }
  return reach;
}

// Below it, latency hides the bandwidth. A GPU's collectives near their peak once one takes about 2 ms, or
// longer where it has many hops.
Bytes telling_size(Rate expected, const Reach& reach) {
  constexpr Bytes least = 4 << 20;
  const double time = 0.002 * std::max(1.0, reach.ranks / 64.0);
  const double bytes = reach.backend == Backend::nccl ? std::clamp(expected.bytes_per_second * time, 0.0, 1e12) : 0;
  return std::max(least, std::bit_ceil(static_cast<Bytes>(bytes)));
}

bool is_too_small(Series& series, Rate expected, const Reach& reach, std::string_view what) {
  const auto size = telling_size(expected, reach);
  if (series.largest_size < size)
    series.verdict =
        fmt::format("Sizes under {} show latency, not bandwidth: raise -e to judge {}.", bytes_text(size), what);
  return series.largest_size < size;
}

void assess_one_node(Series& series, const Reach& reach) {
  series.verdict = fmt::format("All ranks{} are on one node, so this measures its {}, not a network.",
                               reach.is_split ? " of a group" : "",
                               reach.backend == Backend::nccl ? "GPUs and their links" : "cores and memory");
  const bool fills_the_links = is_one_of(series.operation.collective,
                                         {Collective::allreduce, Collective::allgather, Collective::reduce_scatter});
  if (!reach.between_gpus || reach.is_split || !fills_the_links ||
      is_too_small(series, *reach.between_gpus, reach, "the GPUs' links"))
    return;
  series.expected = reach.between_gpus;
  // Over PCIe, all GPUs share links that one copy has to itself.
  const double share = series.bus_bandwidth / *series.expected;
  series.bottleneck = share < 0.5 ? Bottleneck::collective : Bottleneck::none;
  series.verdict = share < 0.5
                       ? fmt::format(
                             "Speed is lost in the collective, which gets {:.0f}% of the rate of a copy between two "
                             "GPUs. Look for NCCL_ALGO, NCCL_PROTO or a limit on channels.",
                             share * 100)
                       : "The collective is as fast as expected from the rate of a copy between two of the GPUs.";
}

void assess(Series& series, const Speed& speed, double share, const Reach& reach) {
  if (share == 0) return assess_one_node(series, reach);
  if (!reach.between_nodes) {
    series.verdict = "There is no point-to-point rate to compare it with.";
    return;
  }
  if (reach.lanes > 1 && reach.is_through_host) {
    series.verdict = "Within a node NCCL goes through the host's memory, which may carry less than the network cards.";
    return;
  }
  auto expected = *reach.between_nodes * share;
  if (reach.lanes > 1) expected = std::min(expected, reach.between_gpus.value_or(expected));
  if (is_too_small(series, expected, reach, "the network")) return;
  series.expected = expected;
  const double of_expected = series.bus_bandwidth / *series.expected;
  // In these two, each part waits for a notice that queues behind the receiver's own data.
  const bool has_stops = is_one_of(series.operation.collective, {Collective::allgather, Collective::alltoall});
  const bool in_collective = of_expected < (has_stops ? 0.6 : good_share);
  const bool at_link = loses_at_link(speed);
  series.bottleneck = at_link ? (in_collective ? Bottleneck::both : Bottleneck::link)
                              : (in_collective ? Bottleneck::collective : Bottleneck::none);
  series.verdict = in_collective ? fmt::format(
                                       "Speed is lost in the collective, which gets {:.0f}% of what the point-to-point "
                                       "rate allows. Look for busy cores, or congestion when all send at once.",
                                       of_expected * 100)
                                 : "The collective is as fast as the point-to-point rate lets one expect.";
  series.verdict += algorithm_note(series.operation.collective, share, reach.backend);
  if (reach.lanes > 1) series.verdict += fmt::format(" Each node uses {} network cards at once.", reach.lanes);
}

std::optional<GradientEstimate> estimate(const std::vector<Series>& all, Bytes bytes) {
  const auto* series = first_where(all, [](const Series& each) {
    return each.operation.collective == Collective::allreduce && !each.in_place.empty();
  });
  if (series == nullptr) return std::nullopt;
  const auto& curve = series->in_place;
  const auto rest = bytes % ddp_bucket;
  const auto bucket = std::min(bytes, ddp_bucket);
  const auto buckets = static_cast<double>(bytes - rest) / ddp_bucket;
  const auto total = (buckets * seconds(time_at(curve, ddp_bucket))) + (rest > 0 ? seconds(time_at(curve, rest)) : 0);
  return GradientEstimate{bytes, from_seconds(total),
                          series->largest_size < bucket / 4 || curve.begin()->first > bucket * 4};
}

}  // namespace

Speed speed_of(const RunFacts& facts) {
  const auto& bench = *facts.bench;
  const auto& sweep = *facts.roster.front().launch.sweep;
  const auto nodes = nodes_by_rank(facts.roster);
  Speed speed{.link = link_speed(facts)};
  if (!bench.hops.empty()) speed.pair = std::ranges::min(best_hops(bench), {}, &Hop::rate).rate;
  if (const auto slow = slow_hops(facts); !slow.nodes.empty()) speed.usual_pair = slow.usual;
  speed.verdict = link_verdict(speed);
  const auto reach = reach_of(facts, speed);
  std::vector<Operation> order;
  std::map<Operation, std::vector<const Row*>> rows;
  for (const auto& row : bench.rows) {
    auto& own = rows[row.step.operation];
    if (own.empty()) order.push_back(row.step.operation);
    own.push_back(&row);
  }
  for (const auto& operation : order) {
    auto& series = speed.series.emplace_back(series_of(rows[operation], static_cast<int>(nodes.size())));
    if (operation.collective != Collective::barrier)
      assess(series, speed, expected_share(operation, sweep.method.algorithm, nodes, bench.backend), reach);
  }
  if (sweep.gradient_bytes) speed.gradient = estimate(speed.series, *sweep.gradient_bytes);
  return speed;
}

bool has_wrong_count(const RunFacts& facts, const Row& row) {
  return facts.roster.front().launch.sweep->method.checks > 0 && row.step.operation.collective != Collective::barrier;
}

std::string operation_text(const Operation& operation) {
  const auto collective = operation.collective;
  if (collective == Collective::barrier) return std::string(name_of(collective));
  return fmt::format("{} {}{}{}", name_of(collective), type_name(operation.type),
                     reduces(collective) ? fmt::format(" {}", name_of(operation.op)) : "",
                     has_root(collective) ? fmt::format(" root {}", operation.root) : "");
}

}  // namespace ddpdoctor
