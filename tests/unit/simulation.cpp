#include "tests/unit/simulation.h"

#include <cmath>
#include <random>

namespace ddpdoctor {
namespace {

template <class Key>
double share_in(const std::map<Key, double>& shares, const Key& key) {
  return shares.contains(key) ? shares.at(key) : 1;
}

// Flows split what they have in common evenly.
std::vector<double> shares_of(const Cluster& cluster, const std::vector<Edge>& edges) {
  std::map<std::size_t, int> from_node;
  std::map<std::size_t, int> from_rack;
  std::map<std::size_t, int> to_rack;
  for (const auto [from, to] : edges) {
    ++from_node[from];
    if (cluster.rack_of(from) == cluster.rack_of(to)) continue;
    ++from_rack[cluster.rack_of(from)];
    ++to_rack[cluster.rack_of(to)];
  }
  std::vector<double> shares;
  for (const auto& edge : edges) {
    const auto [from, to] = edge;
    const double path = share_in(cluster.paths, edge);
    double share = std::min({share_in(cluster.sending, from) / from_node[from], share_in(cluster.receiving, to), path});
    if (cluster.rack_of(from) != cluster.rack_of(to))
      share =
          std::min(share, cluster.uplink / std::max(from_rack[cluster.rack_of(from)], to_rack[cluster.rack_of(to)]));
    shares.push_back(path > 1 ? path : share);
  }
  return shares;
}

}  // namespace

Simulated simulated(const Cluster& cluster, std::uint64_t seed) {
  constexpr int most_retest_rounds = 60;
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> scatter(0, cluster.noise);
  std::uniform_real_distribution<double> chance;
  Wiring network;
  network.run = [&](const std::vector<Edge>& edges, bool /*is_alone*/) {
    std::vector<LinkResult> results;
    for (const double share : shares_of(cluster, edges)) {
      const double hiccup = chance(engine) < cluster.hiccups ? 1 - (0.7 * chance(engine)) : 1;
      results.push_back(at_megabits(10'000 * share * hiccup * std::exp(scatter(engine))));
    }
    return results;
  };
  const auto rounds = std::clamp<std::size_t>((1U << 14U) / static_cast<std::size_t>(cluster.nodes), 3, 26);
  Simulated run{smoke_run(cluster.nodes, network, rounds)};
  run.retest_rounds = retest(run.facts, network, most_retest_rounds);
  return run;
}

}  // namespace ddpdoctor
