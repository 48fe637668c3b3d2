#include <cstring>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "collectives/backends.h"
#include "collectives/pattern.h"
#include "predict/nccl_rails.h"
#include "predict/workarounds.h"
#include "probes/nccl/debug_log.h"
#include "probes/nccl/settings.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

NcclSettings settings_of(const Environment& values) {
  NcclSettings settings;
  for (const auto& [name, value] : values) settings.values[name] = {value};
  return settings;
}

// The table that a ConnectX card has for one IPv4 and one IPv6 address, and a VLAN.
RdmaPort roce_port(const std::string& device, int host = 1) {
  RdmaPort port{device, 1, "active", LinkLayer::ethernet, {}, 4096};
  for (const auto* text : {"fe80::{}", "10.0.0.{}", "fd00::{}", "10.5.0.{}"}) {
    for (const int version : {1, 2}) {
      port.gids.push_back(
          {static_cast<int>(port.gids.size()), address(fmt::format(fmt::runtime(text), host)), version});
    }
  }
  return port;
}

int gid_with(const Environment& values, int version = 22809) {
  return choose_rails({{roce_port("mlx5_0")}}, settings_of(values), {version}).at(0).gid_index;
}

TEST(RdmaChoice, TheGidFollowsVersionAndSettings) {
  EXPECT_EQ(gid_with({}), 3);
  EXPECT_EQ(gid_with({}, 22005), 0);
  EXPECT_EQ(gid_with({{"NCCL_IB_GID_INDEX", "010"}}), 8);
  EXPECT_EQ(gid_with({{"NCCL_IB_ROCE_VERSION_NUM", "1"}}), 2);
  EXPECT_EQ(gid_with({{"NCCL_IB_ADDR_FAMILY", "AF_INET6"}}), 5);
  EXPECT_EQ(gid_with({{"NCCL_IB_ADDR_RANGE", "10.5.0.0/16"}}), 7);
}

TEST(RdmaChoice, PortsAreChosenByPrefixStateAndLinkLayer) {
  RdmaView rdma{{roce_port("mlx5_1"), roce_port("mlx5_10"), roce_port("mlx5_2"), roce_port("efa0")}};
  rdma.ports[2].state = "down";
  rdma.ports[3].link = LinkLayer::other;
  const auto count = [&](const std::string& name, const std::string& value) {
    return choose_rails(rdma, settings_of({{name, value}}), {}).size();
  };
  EXPECT_EQ(count("NCCL_IB_HCA", "mlx5_1"), 2);
  EXPECT_EQ(count("NCCL_IB_HCA", "=mlx5_1:1"), 1);
  EXPECT_EQ(count("NCCL_IB_HCA", "mlx5_1:2"), 0);
  EXPECT_EQ(count("NCCL_IB_HCA", "^=mlx5_1"), 1);
  EXPECT_EQ(count("NCCL_IB_DISABLE", "true"), 2);
  EXPECT_EQ(count("NCCL_IB_DISABLE", "1"), 0);
}

// A Gloo job on nodes with two rails each, tested in a ring.
RunFacts rdma_run(int nodes, const std::function<bool(const RdmaTest&)>& fails,
                  RdmaOutcome outcome = RdmaOutcome::no_answer) {
  auto facts = sound_run(nodes);
  const auto size = facts.roster.size();
  facts.exam.nccl.resize(size);
  for (Position i = 0; i < size; ++i) {
    facts.roster[i].host.rdma.ports = {roce_port("mlx5_0", static_cast<int>(i)),
                                       roce_port("mlx5_1", static_cast<int>(i))};
    facts.roster[i].launch.variables["GLOO_DEVICE_TRANSPORT"] = "IBVERBS";
  }
  auto& survey = facts.devices.rdma.emplace(RdmaSurvey{chosen_rails(facts.roster, facts.exam.nccl)});
  for (Position i = 0; i < size; ++i) {
    for (const auto& rail : survey.rails[i]) {
      auto& test = survey.tests.emplace_back(RdmaTest{i, (i + 1) % size, rail, rail, 4096});
      test.result.outcome = fails(test) ? outcome : RdmaOutcome::passed;
    }
  }
  return facts;
}

TEST(RdmaRules, TheNodeOnBothFailingHopsIsBlamed) {
  const auto touches_third = [](const RdmaTest& test) { return test.from == 2 || test.to == 2; };
  for (const int nodes : {3, 4, 9}) {
    EXPECT_EQ(verdicts(rdma_run(nodes, touches_third)), "error rdma-path n3");
    EXPECT_EQ(verdicts(rdma_run(nodes, touches_third, RdmaOutcome::corrupted)), "error data-corruption n3");
  }
  EXPECT_EQ(verdicts(rdma_run(4, [&](const RdmaTest& test) { return touches_third(test) && test.to_rail.port == 1; })),
            "warning rdma-path n3");
}

TEST(RdmaRules, OddPortsNameTheirNode) {
  const auto with = [](const std::function<void(std::vector<RdmaPort>&)>& change) {
    auto facts = rdma_run(3, [](const RdmaTest& /*test*/) { return false; });
    change(facts.roster[1].host.rdma.ports);
    return verdicts(facts);
  };
  EXPECT_EQ(with([](auto& /*ports*/) {}), "");
  EXPECT_EQ(with([](auto& ports) { ports[1].state = "init"; }), "warning rdma-path n2");
  EXPECT_EQ(with([](auto& ports) { ports[1].mtu = 1024; }), "warning rdma-mtu n2");
  EXPECT_EQ(with([](auto& ports) { ports[0].link = ports[1].link = LinkLayer::infiniband; }), "error rdma-path n2");
}

TEST(Facts, ARailThatNoMemberHasIsInconsistent) {
  auto facts = rdma_run(3, [](const RdmaTest& /*test*/) { return false; });
  EXPECT_TRUE(is_consistent(facts));
  facts.devices.rdma->tests.back().to_rail.port = 2;
  EXPECT_FALSE(is_consistent(facts));
}

TEST(NcclLog, TransportsAreReadInOldAndNewWording) {
  EXPECT_EQ(transports_in("a NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read\n"
                          "a NCCL INFO Ring 00 : 0[1a] -> 1[1b] via direct shared memory\n"
                          "a NCCL INFO Channel 01/0 : 7[7] -> 8[0] [send] via NET/IB/3/GDRDMA\n"
                          "a NCCL INFO Channel 01/0 : 7[7] -> 8[0] [receive] via NET/AWS Libfabric/0\n"
                          "a NCCL INFO NET/Socket : Using [0]eth0:10.0.0.1<0>\n"),
            (Strings{"P2P", "SHM", "IB", "AWS Libfabric"}));
}

TEST(NcclTicket, ItsAddressIsReadWhereThatVersionWouldReadIt) {
  const auto raw = Endpoint{address("10.1.2.3"), 9}.raw();
  std::string id(nccl_id_size, '\0');
  std::memcpy(&id[8], &raw.storage, raw.length);
  EXPECT_EQ(root_in_ticket(to_hex(id), {21602}), address("10.1.2.3"));
  EXPECT_EQ(root_in_ticket(to_hex(id), {21505}), std::nullopt);
  EXPECT_EQ(root_in_ticket("00", {21602}), std::nullopt);
}

std::string flaws_in(std::string_view text, int version = 22809) {
  NcclView view{.job_version = version};
  read_nccl_conf("f", text, view);
  Strings lines;
  for (const auto& flaw : view.flaws) lines.push_back(fmt::format("{} {}", flaw.line, flaw.flaw));
  return join(lines, "; ");
}

TEST(NcclConf, OnlyLinesThatNcclMisreadsAreFlaws) {
  using namespace std::string_view_literals;
  EXPECT_EQ(flaws_in("# NCCL_A=1\n\n  #NCCL_B = 2\nNCCL_IB_TC=106 # ours\r\nNCCL_NET=IB\nNCCL_NET= x\nOTHER = 1"), "");
  EXPECT_EQ(flaws_in("NCCL_NET=IB\r\n", 23003), "");
  for (const auto& [text, words] : {std::pair{"NCCL_NET=IB\r\n"sv, "1 gets the carriage return"},
                                    {"\xef\xbb\xbfNCCL_NET=IB", "byte-order mark"},
                                    {"\n NCCL_NET=IB", "2 is ignored"},
                                    {"NCCL_NET = IB", "around its name"},
                                    {"NCCL_NET: IB", "no \"=\""},
                                    {"NCCL_NET='IB'", "quotes"},
                                    {"NCCL_NET=IB # ours", "comment"},
                                    {"NCCL_NET=IB ", "stray"},
                                    {"# ours\rNCCL_NET=IB\r", "CR alone"},
                                    {"NCCL_IB_TC=1\rNCCL_NET=IB\r", "CR alone"},
                                    {"\xff\xfeN\0C\0C\0L\0"sv, "UTF-16"}}) {
    EXPECT_NE(flaws_in(text).find(words), std::string::npos) << printable(text);
  }
}

TEST(Pattern, AllowanceForScalingAdmitsRoundingAndNoMore) {
  const Operation average{Collective::allreduce, DataType::float32, ReduceOp::avg};
  const auto wrongs = [&](int ranks, float factor) {
    auto pattern = Pattern::reduced(average, ranks, 1);
    HostBuffer buffer(sizeof(float));
    pattern.fill(buffer, {0, 1});
    *reinterpret_cast<float*>(buffer.bytes().data()) *= factor;
    pattern.allow_for_scaling(ranks);
    return pattern.check(buffer, {0, 1}).count;
  };
  EXPECT_EQ(wrongs(3, 1 + 0x1p-23F), 0);
  EXPECT_EQ(wrongs(3, 1 + 0x1p-20F), 1);
  EXPECT_EQ(wrongs(4, 1 + 0x1p-23F), 1);
}

}  // namespace

}  // namespace ddpdoctor
