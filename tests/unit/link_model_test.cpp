#include <gtest/gtest.h>

#include "diagnosis/smoke/links.h"
#include "system/text/phrases.h"
#include "tests/unit/simulation.h"

namespace ddpdoctor {
namespace {

constexpr std::uint64_t seeds = 20;

// The verdicts that were not the expected one, of so many seeds.
Strings misses(const Cluster& cluster, const std::string& expected,
               const std::function<std::string(const RunFacts&)>& text = verdicts) {
  Strings found;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    if (auto own = text(simulated(cluster, seed).facts); own != expected)
      found.push_back(std::to_string(seed) + ": " + own);
  }
  return found;
}

std::string racks_text(const RunFacts& facts) {
  auto text = verdicts(facts);
  for (const auto& uplink : links_of(facts, facts.smoke->links.front()).uplinks) {
    for (const auto& group : uplink.groups) text += " " + whole_host_list(names_at(facts.roster, group));
    if (uplink.pairs > 0) text += " " + std::to_string(std::lround(uplink.oversubscription())) + ":1";
  }
  return text;
}

Cluster steady(Cluster cluster) {
  cluster.noise = 0.005;
  cluster.hiccups = 0;
  return cluster;
}

TEST(LinkModel, SoundClustersRaiseNoAlarm) {
  for (const int nodes : {2, 3, 4, 6, 13, 40}) {
    for (const double noise : {0.01, 0.05})
      EXPECT_EQ(misses({.nodes = nodes, .noise = noise}, ""), Strings{}) << nodes << " " << noise;
  }
}

TEST(LinkModel, GreatNoiseMakesNoNodeBad) {
  const auto bad = [](const RunFacts& facts) { return host_list(judge(facts).fitness->bad); };
  for (const double noise : {0.15, 0.4})
    EXPECT_EQ(misses({.noise = noise, .hiccups = 0.2}, "", bad), Strings{}) << noise;
}

TEST(LinkModel, AShortfallIsAWarningFromATenthAndAnErrorFromThreeTenths) {
  for (const auto& [share, expected] : {std::pair{0.95, ""},
                                        {0.85, "warning slow-node n3"},
                                        {0.74, "warning slow-node n3"},
                                        {0.66, "error slow-node n3"}}) {
    EXPECT_EQ(misses({.sending = {{2, share}}, .noise = 0.005}, expected), Strings{}) << share;
    EXPECT_EQ(misses({.receiving = {{2, share}}, .noise = 0.005}, expected), Strings{}) << share;
  }
}

TEST(LinkModel, ASlowMajorityIsNotTheNorm) {
  for (const auto& [share, expected] : {std::pair{0.25, "error slow-node n[3-6]"}, {0.8, "warning slow-node n[3-6]"}}) {
    const std::map<Position, double> slow{{2, share}, {3, share}, {4, share}, {5, share}};
    EXPECT_EQ(misses(steady({.sending = slow}), expected), Strings{});
    EXPECT_EQ(misses(steady({.receiving = slow}), expected), Strings{});
    EXPECT_EQ(misses(steady({.sending = slow, .receiving = slow}), expected), Strings{});
  }
}

TEST(LinkModel, NodesOnOneHypervisorCondemnNobodyAndHideNobody) {
  const std::map<Edge, double> pair{{{0, 1}, 4}, {{1, 0}, 4}};
  auto two_pairs = pair;
  two_pairs.insert({{{2, 4}, 4}, {{4, 2}, 4}});
  for (const int nodes : {4, 6, 16}) EXPECT_EQ(misses({.nodes = nodes, .paths = pair}, ""), Strings{}) << nodes;
  EXPECT_EQ(misses({.paths = two_pairs}, ""), Strings{});
  EXPECT_EQ(misses({.sending = {{3, 0.55}}, .paths = pair}, "error slow-node n4"), Strings{});
}

TEST(LinkModel, ASlowNodeIsNotRetestedWithinItsHypervisor) {
  const auto run = simulated(steady({.sending = {{1, 0.55}}, .paths = {{{0, 1}, 4}, {{1, 0}, 4}}}), 1);
  EXPECT_EQ(verdicts(run.facts), "error slow-node n2");
  EXPECT_TRUE(links_of(run.facts, run.facts.smoke->links.front()).next.edges.empty());
}

TEST(LinkModel, OfThreeNodesOneIsBadOnlyBesideRealMachines) {
  auto facts = simulated({.nodes = 3, .sending = {{2, 0.3}}, .receiving = {{2, 0.3}}}, 1).facts;
  EXPECT_EQ(judge(facts).fitness->undetermined, Strings{"n3"});
  EXPECT_EQ(judge(facts).verdict, Verdict::incomplete);
  for (auto& node : facts.smoke->nodes) node.hardware.is_bare_metal = true;
  EXPECT_EQ(verdicts(facts), "error slow-node n3");
}

TEST(LinkModel, TheSlowestPathIsNotOneThatWasOnlyCrowded) {
  const auto rack_of = [](Position node) { return node / 4; };
  for (const double uplink : {1.0, 0.5}) {
    const auto facts = simulated(steady({.nodes = 8, .rack_of = rack_of, .uplink = uplink}), 1).facts;
    const auto outcome = links_of(facts, facts.smoke->links.front());
    EXPECT_NEAR(outcome.slowest_rate / outcome.standard, uplink, 0.05);
  }
}

TEST(LinkModel, RacksAreFoundHoweverTheyAreNumbered) {
  const auto halves = [](Position node) { return node / 3; };
  const auto mixed = [](Position node) { return node % 2; };
  EXPECT_EQ(misses(steady({.rack_of = halves, .uplink = 0.25}), "error slow-uplink n[1-3] n[4-6] 12:1", racks_text),
            Strings{});
  EXPECT_EQ(misses(steady({.rack_of = mixed, .uplink = 0.25}), "error slow-uplink n[1,3,5] n[2,4,6] 12:1", racks_text),
            Strings{});
  EXPECT_EQ(misses(steady({.rack_of = halves, .uplink = 1}), "warning slow-uplink n[1-3] n[4-6] 3:1", racks_text),
            Strings{});
  EXPECT_EQ(misses(steady({.rack_of = mixed, .uplink = 1}), "warning slow-uplink n[1,3,5] n[2,4,6] 3:1", racks_text),
            Strings{});
  EXPECT_EQ(misses(steady({.rack_of = halves, .uplink = 3}), "", racks_text), Strings{});
}

TEST(LinkModel, MoreRacksAndLargerOnes) {
  const auto of_four = [](Position node) { return node / 4; };
  EXPECT_EQ(misses(steady({.nodes = 12, .rack_of = of_four, .uplink = 1}),
                   "warning slow-uplink n[1-4] n[5-8] n[9-12] 4:1", racks_text),
            Strings{});
  EXPECT_EQ(misses(steady({.nodes = 12, .rack_of = of_four, .uplink = 0.5}),
                   "error slow-uplink n[1-4] n[5-8] n[9-12] 8:1", racks_text),
            Strings{});
  const auto of_32 = [](Position node) { return node / 32; };
  EXPECT_EQ(racks_text(simulated(steady({.nodes = 128, .rack_of = of_32, .uplink = 0.5}), 1).facts),
            "error slow-uplink n[1-32] n[33-64] n[65-96] n[97-128] 64:1");
  EXPECT_EQ(verdicts(simulated({.nodes = 128, .sending = {{40, 0.55}}, .rack_of = of_32, .uplink = 8}, 1).facts),
            "error slow-node n41; warning slow-uplink");
}

TEST(LinkModel, ASlowNodeIsToldFromItsRack) {
  const auto halves = [](Position node) { return node / 3; };
  EXPECT_EQ(misses(steady({.sending = {{2, 0.55}}, .rack_of = halves, .uplink = 0.25}),
                   "error slow-node n3; error slow-uplink n[1-3] n[4-6] 12:1", racks_text),
            Strings{});
}

TEST(LinkModel, NodesAreHeldOnlyToThoseWithLikeCards) {
  const std::map<Position, double> older{{3, 0.25}, {4, 0.25}, {5, 0.1}};
  auto facts = simulated(steady({.sending = older, .receiving = {{3, 0.25}, {4, 0.25}, {5, 0.25}}}), 1).facts;
  for (auto& node : facts.smoke->nodes) node.hardware.cards = {{"eth0", node.member < 3 ? "new" : "old"}};
  retest(facts, [](Position from, Position /*to*/, bool /*is_alone*/) { return at_megabits(from == 5 ? 1000 : 2500); });
  EXPECT_EQ(judge(facts).fitness->bad, Strings{"n6"}) << verdicts(facts);
}

}  // namespace
}  // namespace ddpdoctor
