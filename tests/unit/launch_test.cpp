#include <gtest/gtest.h>

#include "cluster/launch/read_launch.h"
#include "cluster/launch/url.h"
#include "system/usage_error.h"
#include "tests/unit/chance.h"

namespace ddpdoctor {
namespace {

Launch launch_of(const JobFlags& flags, const Environment& environment = {}) {
  return read_launch(flags, environment, Host{.cpus = 8});
}

Environment rank_one() { return {{"RANK", "1"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "n1"}, {"MASTER_PORT", "1234"}}; }

TEST(Url, HostsAndPorts) {
  EXPECT_EQ(parse_host_port("n1:80").port, 80);
  EXPECT_EQ(parse_host_port("[fd00::1]:80").host, "fd00::1");
  EXPECT_FALSE(parse_host_port("fd00::1").port);
  for (const auto* bad : {"", "n1:", "n1:65536", "n1:-1", "n 1", "-n1", ":80"}) {
    EXPECT_NE(parse_host_port(bad).error, "") << bad;
  }
}

TEST(Url, InitMethods) {
  const auto tcp = parse_init_method("tcp://[::1]:23456?rank=2&world_size=3");
  EXPECT_EQ(std::tuple(tcp.error, tcp.host, tcp.port, tcp.query.at("rank")), std::tuple("", "::1", 23456, "2"));
  EXPECT_EQ(parse_init_method("file:///shared/store\r").path, "/shared/store");
  for (const auto* bad : {"env//", "tcp://n1", "tcp://fd00::1:80", "file://store", "http://n1:80"}) {
    EXPECT_NE(parse_init_method(bad).error, "") << bad;
  }
}

TEST(Url, SlipsAreRepaired) {
  EXPECT_EQ(repaired_init_method("env//"), "env://");
  EXPECT_EQ(repaired_init_method("tpc://n1:80"), "tcp://n1:80");
  EXPECT_EQ(repaired_init_method("n1:80"), "tcp://n1:80");
  EXPECT_EQ(repaired_init_method("/shared/store"), "file:///shared/store");
}

TEST(UrlProperty, ARepairIsAlwaysValid) {
  Chance chance;
  int repairs = 0;
  for (const std::string url : {"env://", "tcp://[fd00::1]:80?rank=1", "file:///a/b"}) {
    for (int i = 0; i < 3000; ++i) {
      const auto repaired = repaired_init_method(chance.damaged(chance.damaged(url, ":/?&[]% \r"), "tcp:/#="));
      if (!repaired) continue;
      ++repairs;
      ASSERT_EQ(parse_init_method(*repaired).error, "") << *repaired;
    }
  }
  EXPECT_GT(repairs, 1000);
}

TEST(ReadLaunch, NothingMeansThisMachine) {
  EXPECT_EQ(launch_of({}).launcher, Launcher::alone);
  EXPECT_EQ(launch_of({}).local_ranks, 2);
  EXPECT_EQ(read_launch({}, {}, Host{.gpus = 8}).local_ranks, 8);
}

TEST(ReadLaunch, FlagsWinOverVariables) {
  const auto launch = launch_of({{"--rank", "3"}, {"--master", "n2"}}, rank_one());
  EXPECT_EQ(launch.index.value, 3);
  EXPECT_EQ(launch.count.value, 4);
  EXPECT_EQ(launch.master(), "n2:1234");
}

TEST(ReadLaunch, TorchrunIgnoresMasterAddr) {
  const auto launch = launch_of({{"--nnodes", "2"}, {"--nproc-per-node", "cpu"}}, rank_one());
  EXPECT_EQ(launch.master(), "127.0.0.1:29500");
  EXPECT_EQ(launch.local_ranks, 8);
}

TEST(ReadLaunch, ElasticC10d) {
  const auto launch = launch_of({{"--nnodes", "2:4"}, {"--rdzv-backend", "c10d"}, {"--rdzv-conf", "is_host=1"}},
                                {{"PET_RDZV_ENDPOINT", "n1"}});
  EXPECT_EQ(std::tuple(launch.master(), launch.least_count, launch.count.value, launch.is_host),
            std::tuple("n1:29400", 2, 4, true));
}

TEST(ReadLaunch, ABadVariableIsTheJobsFaultAndABadFlagIsTheUsers) {
  auto environment = rank_one();
  environment["RANK"] = "\"1\"";
  const auto problems = launch_of({}, environment).problems;
  ASSERT_EQ(problems.size(), 1);
  EXPECT_EQ(problems[0].used_instead, "1");
  EXPECT_THROW(launch_of({{"--rank", "one"}}, rank_one()), UsageError);
  EXPECT_THROW(launch_of({{"--master", std::string(5000, 'a')}}), UsageError);
}

TEST(ReadLaunch, OnlyListedVariablesAreKept) {
  auto environment = rank_one();
  environment["DDPDOCTOR_TOKEN"] = environment["HF_TOKEN"] = "secret";
  EXPECT_EQ(launch_of({}, environment).variables, rank_one());
}

TEST(SidePort, IsUnprivilegedAndFarFromTheJobs) {
  for (int port = 1; port <= UINT16_MAX; ++port) {
    const int side = side_port(static_cast<Port>(port));
    ASSERT_TRUE(side >= 1024 && std::abs(side - port) > 1000) << port;
  }
}

}  // namespace
}  // namespace ddpdoctor
