#include "commands/bench/sweep.h"

#include <filesystem>

#include <gtest/gtest.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "collectives/timings.h"
#include "facts/limits.h"
#include "probes/host/cgroups.h"
#include "probes/host/host.h"
#include "system/crypto.h"
#include "system/files.h"
#include "system/usage_error.h"
#include "tests/unit/chance.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

Sweep sweep_for(const std::string& line) {
  const auto arguments = parse_arguments(commands(), words("bench " + line));
  return read_sweep(arguments.operands, arguments.flags);
}

std::vector<Bytes> sizes_for(const std::string& line, int ranks = 2) {
  const auto steps = steps_of(sweep_for(line), ranks, limits::message).value();
  std::vector<Bytes> sizes(steps.size());
  std::ranges::transform(steps, sizes.begin(), [&](const Step& step) { return step.size(ranks); });
  return sizes;
}

TEST(Sweep, SizesAreReadAsNcclTestsReadsThem) {
  EXPECT_EQ(parse_size("010"), 10);
  EXPECT_EQ(parse_size("1.5k"), 1536);
  EXPECT_EQ(parse_size("3G"), Bytes{3} << 30U);
  EXPECT_EQ(parse_size("2MiB"), 2 << 20);
  for (const auto* text : {"", "M", "-1", "1X", "1 M", "1e3", "1..2", "1Mbit", "1M\r"})
    EXPECT_FALSE(parse_size(text)) << text;
}

TEST(Sweep, RowsFollowTheFlags) {
  using Sizes = std::vector<Bytes>;
  EXPECT_EQ(sizes_for("-b 8 -e 100 -f 2 -i 4"), (Sizes{8, 16, 32, 64}));
  EXPECT_EQ(sizes_for("-b1M --maxbytes=3M"), (Sizes{1 << 20, 2 << 20, 3 << 20}));
  EXPECT_EQ(sizes_for("-b 64M --run_cycles 2"), (Sizes{64 << 20, 64 << 20}));
  EXPECT_EQ(sizes_for("all_gather -b 8 -e 1000 -f 10", 3), (Sizes{0, 48, 768}));
  EXPECT_EQ(sizes_for("allgather -e 200", 3), (Sizes{96}));
  EXPECT_EQ(sizes_for("barrier broadcast -r -1 -b 8 -e 8", 3), (Sizes{0, 8, 8, 8}));
  EXPECT_EQ(sizes_for("-b 8 -e 8 -N 0").size(), limits::rows);
  EXPECT_EQ(sizes_for("all -d all -o all -b 1M -e 1M").size(), (3 * 50) + (6 * 10) + 1);
}

TEST(Sweep, BusFactorsAreThoseOfNcclTests) {
  using enum Collective;
  EXPECT_EQ(bus_factor(allreduce, 4), 1.5);
  for (const auto collective : {broadcast, reduce, sendrecv}) EXPECT_EQ(bus_factor(collective, 4), 1);
  for (const auto collective : {allgather, reduce_scatter, alltoall, gather, scatter})
    EXPECT_EQ(bus_factor(collective, 4), 0.75);
}

TEST(SweepProperty, ALineIsRefusedOrWithinTheLimits) {
  Chance chance;
  int accepted = 0;
  for (int i = 0; i < 1500; ++i) {
    const auto line = chance.damaged("reduce -b 1.5K -e 9G -f 20 -n 10 -m 10 -r -1 -N 10 -z 1 -d half --min-busbw 1.5",
                                     "0123456789-.GK ");
    try {
      ASSERT_TRUE(is_within_limits(sweep_for(line))) << line;
      ++accepted;
    } catch (const UsageError&) {
      continue;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(Timings, PercentilesTakeTheSlowestRankOfEachIteration) {
  Timings all{.ranks = {{1, 30us, 30us}}, .samples = {10us, 50us, 10us, 12us}};
  all.add({.ranks = {{0, 20us, 20us}, {2, 10us, 10us}}, .samples = {11us, 1us, 13us, 1us}});
  const auto summary = all.summary(Average::mean);
  EXPECT_EQ(summary.p50, 12us);
  EXPECT_EQ(summary.p99, 50us);
  EXPECT_EQ(summary.slowest_rank, 1);
  all.ranks.push_back({3, 40us});
  EXPECT_EQ(all.summary(Average::mean).time, 25us);
  EXPECT_EQ(all.summary(Average::first_rank).time, 20us);
  EXPECT_EQ(all.summary(Average::min).time, 10us);
  EXPECT_EQ(all.summary(Average::max).time, 40us);
}

// A folder that stands for a machine's /proc and /sys.
class Memory : public testing::Test {
 protected:
  Memory() { put("/proc/meminfo", "MemTotal: 9 kB\nMemAvailable:    8000000 kB\n"); }
  ~Memory() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& content) const {
    std::filesystem::create_directories(parent_folder(root + path));
    ASSERT_EQ(replace_file(root + path, content), 0);
  }

  Bytes least_free() const { return std::ranges::min(memory_pools(root), {}, &MemoryPool::free).free; }

  std::string root = testing::TempDir() + random_id();
};

TEST_F(Memory, ALimitOnAParentCgroupCountsAndCachedFilesDoNot) {
  EXPECT_EQ(least_free(), Bytes{8000000} * 1024);
  put("/proc/self/cgroup", "0::/job/step\n");
  put("/sys/fs/cgroup/job/step/memory.max", "max\n");
  put("/sys/fs/cgroup/job/memory.max", "1000\n");
  put("/sys/fs/cgroup/job/memory.current", "700\n");
  put("/sys/fs/cgroup/job/memory.stat", "anon 300\ninactive_file 250\nactive_file 150\n");
  EXPECT_EQ(least_free(), 700);
}

TEST_F(Memory, AContainerSeesItsVersion1CgroupAtTheMount) {
  put("/proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  put("/sys/fs/cgroup/memory/memory.usage_in_bytes", "100\n");
  EXPECT_EQ(least_free(), 900);
}

TEST_F(Memory, ItsCgroupsLimitCpuTimeToo) {
  put("/proc/self/cgroup", "0::/job/step\n3:cpu,cpuacct:/\n");
  put("/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  put("/sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root), 2.5);
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpu_quota(root), 0.5);
}

TEST(MemoryLimit, RanksThatShareAPoolAreAllCounted) {
  auto roster = sound_run(3).roster;
  roster[1].launch.local_ranks = 3;
  const MemoryPool shared{"a", "its machine", Bytes{40} << 30U};
  const auto limit = tightest_memory(roster, {{shared}, {shared}, {{"b", "its machine", Bytes{20} << 30U}}}, 3).value();
  EXPECT_EQ(limit.ranks, 4);
  EXPECT_NEAR(static_cast<double>(limit.largest_size), 3.0 * (1 << 30), 20e6);
}

}  // namespace

}  // namespace ddpdoctor
