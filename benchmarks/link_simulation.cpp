// The hit and false-alarm rates of the model of the links, on seeded clusters. It prints the manual's table.
#include <random>

#include <fmt/format.h>

#include "diagnosis/judge.h"
#include "tests/unit/simulation.h"

namespace ddpdoctor {
namespace {

struct Tally {
  int planted = 0;
  int named = 0;
  int sound = 0;
  int accused = 0;  // sound nodes that a warning or an error names
  int runs = 0;
  int alarms = 0;  // sound clusters with any warning or error
  Duration slowest{};
};

std::set<std::string> named_in(const Simulated& run, Tally& tally, bool is_sound) {
  const auto start = Clock::now();
  const auto findings =
      those(judge(run.facts).findings, [](const Finding& each) { return each.severity != Severity::info; });
  tally.slowest = std::max(tally.slowest, since(start));
  tally.alarms += is_sound && !findings.empty() ? 1 : 0;
  std::set<std::string> nodes;
  for (const auto& finding : findings) nodes.insert(finding.nodes.begin(), finding.nodes.end());
  return nodes;
}

// One node in 64, and at least one, sends or receives at 25%, 55%, 70% or 85%.
void try_seed(Cluster cluster, std::uint64_t seed, Tally& tally) {
  ++tally.runs;
  named_in(simulated(cluster, seed), tally, true);
  std::mt19937_64 engine(~seed);
  std::set<Position> slow;
  while (std::ssize(slow) < std::max(cluster.nodes / 64, 1)) {
    const auto node = engine() % static_cast<std::size_t>(cluster.nodes);
    if (slow.insert(node).second)
      (engine() % 2 == 0 ? cluster.sending : cluster.receiving)[node] =
          std::array{0.25, 0.55, 0.7, 0.85}.at(engine() % 4);
  }
  const auto run = simulated(cluster, seed);
  auto named = named_in(run, tally, false);
  for (const auto node : slow) tally.named += static_cast<int>(named.erase(run.facts.roster[node].node));
  tally.planted += static_cast<int>(slow.size());
  tally.sound += cluster.nodes - static_cast<int>(slow.size());
  tally.accused += static_cast<int>(named.size());
}

}  // namespace
}  // namespace ddpdoctor

int main() try {
  using namespace ddpdoctor;
  fmt::print(
      "| Nodes | Noise | Slow nodes named | Sound nodes named beside them | Sound clusters with an alarm | Judged in "
      "|\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (const auto& [nodes, seeds] : {std::pair{6, 400}, {64, 100}, {512, 10}, {4096, 4}}) {
    for (const double noise : {0.01, 0.05}) {
      Tally tally;
      for (int seed = 0; seed < seeds; ++seed)
        try_seed({.nodes = nodes, .noise = noise}, static_cast<std::uint64_t>(seed), tally);
      fmt::print("| {} | {:.0f}% | {} of {} | {} of {} | {} of {} | {:.2f} s |\n", nodes, 100 * noise, tally.named,
                 tally.planted, tally.accused, tally.sound, tally.alarms, tally.runs, seconds(tally.slowest));
    }
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
