#include <fmt/format.h>
#include <gtest/gtest.h>

#include "diagnosis/gpu/actions.h"
#include "diagnosis/judge.h"
#include "diagnosis/rdma/rules.h"
#include "diagnosis/smoke/rules.h"
#include "predict/node_rails.h"
#include "predict/workarounds.h"
#include "probes/nccl/debug_log.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

PciPlace on_switch(int number, int port) {
  return {fmt::format("pci0000:{0}0/0000:{0}0:01.0/0000:{0}1:00.0/0000:{0}2:0{1}.0/0000:{0}{2}:00.0", number, port,
                      3 + port),
          number / 4};
}

RdmaPort port_at(const std::string& name, int gigabits, const PciPlace& place) {
  return {name, 1,     "active", LinkLayer::infiniband, Rate::from_megabits(1000 * gigabits), 4096, 1,
          {{}}, place, "0x1021"};
}

// Eight GPUs with a rail each, a storage port on the first one's switch, and a management port.
void make_hgx(Member& member, bool is_named_backwards) {
  member.launch.local_ranks = 8;
  auto& cuda = member.host.cuda = {Driver::ready};
  auto& ports = member.host.rdma.ports;
  for (int k = 0; k < 8; ++k) {
    const auto bus_id = fmt::format("0000:{}3:00.0", k);
    cuda.gpus.push_back({"H100", member.node + bus_id, bus_id});
    cuda.cards.push_back({bus_id, "0x2330", "nvidia", false, on_switch(k, 0)});
    ports.push_back(port_at(fmt::format("mlx5_{}", is_named_backwards ? 7 - k : k), 400, on_switch(k, 1)));
  }
  ports.push_back(port_at("storage", 200, on_switch(0, 2)));
  ports.push_back(port_at("management", 25, {"pci0000:90/0000:90:01.0/0000:91:00.0", 0}));
  if (is_named_backwards) std::ranges::sort(ports, {}, &RdmaPort::device);
}

RunFacts hgx_nodes(RunFacts facts) {
  for (Position i = 0; i < facts.roster.size(); ++i) make_hgx(facts.roster[i], i == 1);
  facts.exam.nccl.resize(facts.roster.size());
  return facts;
}

RdmaPort& port_named(RunFacts& facts, Position member, std::string_view name) {
  return *std::ranges::find(facts.roster[member].host.rdma.ports, name, &RdmaPort::device);
}

NodeRails node_rails(const RunFacts& facts, Position member) {
  return rails_of(facts.roster, {member}, chosen_rails(facts.roster, facts.exam.nccl));
}

// The last character of each partner's name.
std::string partners_of(const RunFacts& facts) {
  const auto others = node_rails(facts, 1);
  std::string names;
  for (const auto* partner : counterparts(node_rails(facts, 0), others))
    names += partner != nullptr ? partner->port().device.back() : '-';
  return names;
}

std::string rail_verdicts(const RunFacts& facts) {
  Strings lines;
  for (const auto& each : rail_findings(facts))
    lines.push_back(fmt::format("{} {} {}", name_of(each.severity), entry_for(each.code).id, each.evidence.back()));
  return join(lines, "; ");
}

TEST(Rails, AreThePortsBesideTheJobsGpus) {
  auto facts = hgx_nodes(sound_run(2));
  EXPECT_EQ(node_rails(facts, 0).size(), 8);
  EXPECT_EQ(rail_verdicts(facts), "");
  facts.roster[0].launch.local_ranks = 2;
  EXPECT_EQ(node_rails(facts, 0).size(), 2);
  EXPECT_EQ(rail_verdicts(facts), "");
}

TEST(Rails, OnAFlatBusAreTheWidest) {
  auto facts = hgx_nodes(sound_run(2));
  for (int k = 0; auto& port : facts.roster[0].host.rdma.ports)
    port.place = {fmt::format("pci{0}:00/{0}:00:00.0", ++k)};
  EXPECT_EQ(node_rails(facts, 0).size(), 8);
  EXPECT_EQ(partners_of(facts), "76543210");
}

TEST(Rails, ArePairedByPlaceWhateverIsMissing) {
  auto facts = hgx_nodes(sound_run(2));
  EXPECT_EQ(partners_of(facts), "76543210");
  port_named(facts, 1, "mlx5_4").state = "down";
  EXPECT_EQ(partners_of(facts), "765-3210");
  port_named(facts, 0, "mlx5_6").state = "down";
  EXPECT_EQ(partners_of(facts), "765-320");
}

TEST(Rails, OneThatIsSlowOrGoneIsNamedWithItsGpu) {
  const auto with = [](int nodes, const std::function<void(RdmaPort&)>& change) {
    auto facts = hgx_nodes(sound_run(nodes));
    change(port_named(facts, 0, "mlx5_3"));
    return rail_verdicts(facts);
  };
  for (const int nodes : {1, 3}) {
    EXPECT_EQ(
        with(nodes, [](RdmaPort& port) { port.rate = port.rate * 0.5; }),
        "warning slow-link n1: mlx5_3:1, beside GPU 3 (0000:33:00.0), has 200 Gbit/s, where they have 400 Gbit/s");
    EXPECT_EQ(with(nodes, [](RdmaPort& port) { port.rate = port.rate * 0.25; }),
              "warning rdma-path n1: mlx5_3:1 has only 100 Gbit/s");
    EXPECT_EQ(with(nodes, [](RdmaPort& port) { port.state = "down"; }), "warning rdma-path n1: mlx5_3:1 is down");
  }
}

TEST(Rails, InASmokeTestOneThatIsSlowOrGoneMakesItsNodeUnfit) {
  auto facts = hgx_nodes(smoke_run(3, [](Position, Position, bool) { return at_megabits(9000); }));
  port_named(facts, 0, "mlx5_3").rate = Rate::from_megabits(200'000);
  std::erase_if(facts.roster[2].host.rdma.ports, [](const RdmaPort& port) { return port.device == "mlx5_5"; });
  EXPECT_TRUE(
      rail_verdicts(facts).starts_with("error rdma-path n3 has no rail beside GPU 5 (0000:53:00.0), where n1 has "
                                       "mlx5_5:1; error slow-link n1: mlx5_3:1"))
      << rail_verdicts(facts);
}

TEST(Rails, OneThatASettingLeavesOutIsNotCalledGone) {
  auto facts = hgx_nodes(sound_run(2));
  facts.exam.nccl[0].settings.values["NCCL_IB_HCA"] = {"^mlx5_3"};
  EXPECT_EQ(rail_verdicts(facts),
            R"(warning rdma-unused n1 has NCCL_IB_HCA="^mlx5_3", and so no rail beside GPU 3 (0000:33:00.0))");
}

TEST(Rails, ASparePortSaysNothingAgainstItsNode) {
  auto facts = hgx_nodes(sound_run(3));
  port_named(facts, 0, "storage").rate = Rate::from_megabits(100'000);
  port_named(facts, 2, "management").state = "down";
  EXPECT_EQ(rail_verdicts(facts), "");
}

TEST(Rails, NcclsLogOverrulesThePrediction) {
  auto facts = hgx_nodes(sound_run(2));
  facts.devices.nccl_group = {{0, 1}};
  facts.devices.nccl_group->run.routes = {{0, 0, Nvls::unknown, {{"storage+mlx5_0"}}}};
  EXPECT_EQ(rails_in_use(facts).front().size(), 8);
  facts.devices.nccl_group->run.routes.push_back({1, 0, Nvls::unknown, {{"storage"}}});
  EXPECT_EQ(rails_in_use(facts).front().size(), 2);
}

// Of two nodes, both directions are slow, so only the other rails can tell.
TEST(Rails, OneThatMeasuresSlowIsHeldToTheOthers) {
  auto facts = hgx_nodes(smoke_run(2, [](Position, Position, bool) { return at_megabits(9000); }));
  for (int k = 0; k < 8; ++k) {
    auto& survey = facts.smoke->links.emplace_back(
        LinkSurvey{fmt::format("mlx5_{}:1", k), {}, {"", fmt::format("mlx5_{}:1", 7 - k)}});
    for (int round = 0; round < 8; ++round) {
      const auto from = static_cast<Position>(round % 2);
      survey.tests.push_back(
          {from, 1 - from, round > 1, at_megabits(k == 2 ? 190'000 : 385'000), LinkPurpose::survey, round});
    }
  }
  const auto findings =
      those(link_findings(facts), [](const Finding& each) { return each.severity != Severity::info; });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_TRUE(
      findings[0].summary.starts_with("The links over RDMA port mlx5_2:1 move 190 Gbit/s, where other rails get 385"));
  EXPECT_EQ(findings[0].evidence.back(), "On n2, mlx5_5:1, beside GPU 2 (0000:23:00.0), is on this rail");
}

std::string cards_in(const std::string& log) {
  Strings names;
  for (const auto& nic : routes_in(log).nics) names.push_back(nic.name + (nic.is_direct ? " direct" : ""));
  return join(names, ", ");
}

TEST(NcclLog, CardsAreReadInEachReleasesWording) {
  const std::string via = "n INFO Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IB/1/GDRDMA\n";
  EXPECT_EQ(cards_in("n INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_3:1/RoCE [RO]; OOB eth0:10.0.0.1<0>\n" + via),
            "mlx5_3 direct");
  EXPECT_EQ(
      cards_in("n INFO NET/IB : Using [0]={[0] a:1/IB, [1] b:1/IB} [1]={[2] c:1/IB, [3] d:1/IB} [RO]; OOB e:f\n" + via),
      "c+d direct");
  EXPECT_EQ(cards_in("n INFO NET/IB : Made virtual device [1] name=a_dma+b_dma speed=800000 ndevs=2\n" + via),
            "a+b direct");
  EXPECT_EQ(cards_in("n INFO NET/IB : Using [0]mlx5_0:1/IB/SHARP ; OOB e:f\nn via NET/IBext_v8/0/Shared\n"), "mlx5_0");
  EXPECT_EQ(cards_in("NET/IB : Using [0]mlx5_0:1/IB ; OOB e:f\nn via NET/NCCL RDMA Plugin v9/0/GDRDMA\n"),
            "mlx5_0 direct");
  EXPECT_EQ(cards_in("n via NET/IB/2(5)/GDRDMA\nn via NET/Socket/0\nn via NET/Libfabric/3/GDRDMA(PCI)\n"),
            "Libfabric/3 direct");
}

TEST(Xids, OnlyThoseOfTheHardwareBlameTheNode) {
  for (const int harmless : {13, 31, 43, 45, 68, 999}) EXPECT_EQ(kind_of_xid(harmless), nullptr);
  for (const int grave : {46, 48, 64, 79, 95, 119, 143, 158})
    EXPECT_EQ(kind_of_xid(grave)->for_the_node, Severity::error);
  for (const int mild : {63, 74, 94, 109, 145}) EXPECT_NE(kind_of_xid(mild)->for_the_node, Severity::error);
}

}  // namespace
}  // namespace ddpdoctor
