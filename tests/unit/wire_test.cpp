#include <gtest/gtest.h>

#include "agent/agent.h"
#include "cluster/group/messages.h"
#include "probes/network/greeting.h"
#include "probes/process/identity.h"
#include "report/formats.h"
#include "report/json/json_report.h"
#include "report/terminal/terminal.h"
#include "system/codec.h"
#include "system/crypto.h"
#include "system/network/frame.h"
#include "tests/unit/chance.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

using namespace std::string_literals;

TEST(FrameProperty, AnyFlippedBitIsNoticed) {
  Chance chance;
  const auto is_whole = [](std::string_view frame) {
    const auto header = FrameHeader::parse(frame.substr(0, FrameHeader::size), 100);
    return header && header->matches(frame.substr(FrameHeader::size));
  };
  for (int i = 0; i < 3000; ++i) {
    auto frame = framed(chance.bytes(100));
    ASSERT_TRUE(is_whole(frame));
    auto& byte = frame[chance.below(frame.size())];
    byte = static_cast<char>(byte ^ (1 << chance.below(8)));
    ASSERT_FALSE(is_whole(frame));
  }
  EXPECT_FALSE(is_whole(framed(std::string(101, 'a'))));
}

TEST(Greeting, ReadsBackAndRefusesOtherBanners) {
  const auto greeting = Greeting::fresh("job", random_id());
  EXPECT_EQ(Greeting::parse(greeting.bytes())->nonce, greeting.nonce);
  EXPECT_FALSE(Greeting::parse("SSH-2.0-OpenSSH_9.2" + std::string(109, ' ')));
}

TEST(Messages, DeepOrOutOfRangeValuesAreRefused) {
  EXPECT_FALSE(decode<Message>(std::string(100000, '[')));
  auto text = encode(Message{Ask{1, OpenPortRequest{65535}}});
  EXPECT_TRUE(decode<Message>(text));
  EXPECT_FALSE(decode<Message>(text.replace(text.find("65535"), 5, "65536")));
}

TEST(MessagesProperty, WhateverFactsAPeerSharesAreRefusedOrRenderedAsText) {
  auto facts = sound_run(3);
  facts.roster[1].node = "\x1b[2J\n";
  fail_paths(facts, {.connection = {.contact = Contact::silent}}, [](const Path& path) { return path.to == 1; });
  const auto text = encode(Message{Share{facts}});
  Chance chance;
  int judged = 0;
  for (int i = 0; i < 4000; ++i) {
    const auto message = decode<Message>(chance.damaged(text, "0123456789-x"));
    const auto* share = message ? std::get_if<Share>(&*message) : nullptr;
    if (share == nullptr || !is_consistent(share->facts)) continue;
    ++judged;
    const auto report = report_of(share->facts);
    const auto output = terminal_report(report, "", {.verbose = true}) + json_report(report) +
                        env_script(share->facts.roster, report.diagnosis.findings);
    ASSERT_EQ(output.find('\x1b'), std::string::npos);
  }
  EXPECT_GT(judged, 500);
}

// A doctor that is a group by itself, and is asked things by a coordinator that it should not trust.
class AgentTest : public testing::Test {
 protected:
  explicit AgentTest(const Launch& launch = {}, const JobCommand& command = {})
      : self{.id = random_id(), .host = {.hostname = "n1"}, .launch = launch}, agent(loop, self.host, "", command) {
    agent.serve(group);
  }

  Answer ask(const Request& request) {
    std::optional<Answer> answer;
    agent.handle(request, [&](Answer given) { answer = std::move(given); });
    loop.run_until([&] { return answer.has_value(); }, 30s);
    return answer.value();
  }

  Member self;
  EventLoop loop;
  Agent agent;
  Group group{loop, self, {.timeout = 5s, .silence = 5s}, agent};
};

TEST_F(AgentTest, DeclinesAPathToAnAddressThatTheMemberDoesNotHave) {
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(PathRequest{self.id, IpAddress::loopback(), {9}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(PathRequest{random_id(), IpAddress::loopback(), {9}})));
}

TEST_F(AgentTest, DoesNotConnectOutsideTheGroup) {
  // No member has this address, and if it were dialled after all, it would mean this machine.
  EXPECT_EQ(std::get<Reach>(ask(ReachRequest{"0.0.0.0", 9})).connections.at(0).contact, Contact::not_tried);
}

TEST_F(AgentTest, DeclinesRanksPastTheLimits) {
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(OpenRanksRequest{{.world_size = 1 << 30}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(OpenRanksRequest{{.first_rank = 2, .world_size = 2}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(OpenRanksRequest{{.ranks = 3, .world_size = 3}})));
}

TEST_F(AgentTest, DeclinesDevicesThatItDoesNotHave) {
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(GpuRequest{{0}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(RdmaOpenRequest{})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(RdmaConnectRequest{.member = self.id, .mtu = 1024})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(OpenRanksRequest{{.fabric = Fabric::gloo_ibverbs}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(OpenRanksRequest{{.fabric = Fabric::nccl}})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(TorchRequest{})));
}

TEST_F(AgentTest, DeclinesVariablesThatNameAFileOrAHost) {
  for (const auto* name : {"LD_PRELOAD", "NCCL_NET_PLUGIN", "NCCL_CONF_FILE", "NCCL_COMM_ID"}) {
    EXPECT_TRUE(std::holds_alternative<Nothing>(ask(NcclRequest{{{name, "x"}}}))) << name;
  }
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(NcclRequest{{{"NCCL_SOCKET_IFNAME", std::string(99, 'x')}}})));
}

TEST_F(AgentTest, DeclinesASweepThatItsOwnUserDidNotAskFor) {
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(MemoryRequest{})));
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(TaskRequest{{.step = Step{.count = 1}}})));
}

TEST_F(AgentTest, DeclinesAJobThatItsOwnUserDidNotName) {
  EXPECT_TRUE(std::holds_alternative<Nothing>(ask(JobRequest{})));
  const RehearsalPlan plan{.id = random_id(), .local_ranks = {0}};
  EXPECT_EQ(std::get<RehearsalPart>(ask(RehearsalRequest{plan})).step, RehearsalStep::declined);
}

// Its launcher only prints its line.
class RehearsingAgentTest : public AgentTest {
 protected:
  RehearsingAgentTest()
      : AgentTest({.host = {"", "--master-addr"},
                   .port = {0, "--master-port"},
                   .rdzv_conf = {"timeout=9", "--rdzv-conf"},
                   .job_test = JobTest::rehearsal},
                  {.program = "/bin/echo", .python = "python"}) {}

  RehearsalPart rehearse(const Changes& changes) {
    return std::get<RehearsalPart>(
        ask(RehearsalRequest{{.id = random_id(), .changes = changes, .local_ranks = {0}, .limit = 30s}}));
  }
};

TEST_F(RehearsingAgentTest, APeerChangesOnlyWhereTheRanksMeet) {
  const auto part = rehearse({{"--master-addr", "127.0.0.1"}, {"--rdzv-conf", "timeout=9,is_host=1"}});
  EXPECT_TRUE(part.log.starts_with("--master_addr=127.0.0.1 ")) << part.log << part.exit;
  const Changes refused{{"--master-addr", "0.0.0.0"}, {"--master-port", "1 --log-dir=x"},
                        {"--log-dir", "x"},           {"--rdzv-conf", "ca_cert=x"},
                        {"LD_PRELOAD", "x"},          {"CUDA_VISIBLE_DEVICES", std::nullopt}};
  for (const auto& change : refused) EXPECT_EQ(rehearse({change}).step, RehearsalStep::declined) << change.first;
}

TEST(PortHolder, ArgumentsAreLeftOut) {
  EXPECT_EQ(command_summary("/usr/bin/python3\0-u\0/home/a/train.py\0--key=secret\0"s), "python3 train.py");
  EXPECT_EQ(command_summary("python\0-c\0secret\0"s), "python");
  EXPECT_EQ(command_summary("nginx: master secret"), "nginx:");
}

}  // namespace
}  // namespace ddpdoctor
