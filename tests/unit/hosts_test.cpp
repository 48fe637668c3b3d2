#include <fmt/format.h>
#include <gtest/gtest.h>

#include "cluster/launch/read_launch.h"
#include "cluster/ssh/host_file.h"
#include "system/text/host_ranges.h"
#include "system/text/phrases.h"
#include "system/usage_error.h"
#include "tests/unit/chance.h"

namespace ddpdoctor {
namespace {

// The hosts as "user@name*slots", or the refusal.
std::string hosts_of(std::string_view text) {
  try {
    Strings hosts;
    for (const auto& host : read_hosts(text, "F"))
      hosts.push_back(host.destination() + (host.slots ? fmt::format("*{}", *host.slots) : ""));
    return join(hosts, " ");
  } catch (const UsageError& error) {
    return error.what();
  }
}

TEST(HostFile, AsPeopleWriteThem) {
  for (const auto& [text, hosts] : std::initializer_list<std::pair<const char*, const char*>>{
           {"a\nb\n", "a b"},
           {"# rack\r\n\r\n  a\tslots=8 max_slots=16 # new\r\nb slots = 4\r", "a*8 b*4"},
           {"a:4\nme@b:2\nme@ad.example@c", "a*4 me@b*2 me@ad.example@c"},
           {"n[08-10,12] slots=2", "n08*2 n09*2 n10*2 n12*2"},
           {"r[1-2]n[1-2]-ib:3", "r1n1-ib*3 r1n2-ib*3 r2n1-ib*3 r2n2-ib*3"},
           {"n[1-2]:4", "n1*4 n2*4"},
           {"a, b c,", "a b c"},
           {"a:2,n[1,3]:4", "a*2 n1*4 n3*4"},
           {"fd00::1\n[fd00::2]\nme@[fd00::3]:4\nfe80::1%eth0 slots=2", "fd00::1 fd00::2 me@fd00::3*4 fe80::1%eth0*2"},
           {"[fd00::1]:2,[fd00::2]:4", "fd00::1*2 fd00::2*4"},
           {"10.0.0.[1-2]", "10.0.0.1 10.0.0.2"},
           {"a\nb\nA\na slots=2", "a*4 b"},
           {"a\xC2\xA0slots=2", "a*2"},
       }) {
    EXPECT_EQ(hosts_of(text), hosts) << text;
  }
}

TEST(HostFile, ABadLineIsNamed) {
  for (const auto& [line, why] : std::initializer_list<std::pair<const char*, const char*>>{
           {"b slots=many", "not a count"},
           {"b slot=2", "expected slots=N"},
           {"b 8", "not a host name"},
           {"b:2222", "a port belongs"},
           {"n[3-1]", "backwards"},
           {"n[1-3", "brackets"},
           {"n[a-c]", "not a number"},
           {"-oProxyCommand", "not a host name"},
           {"-l@b", "not a user"},
           {"b;reboot", "not a host name"},
           {"slots=2", "no host"},
           {"10.0.0.2 b", "/etc/hosts"},
           {"n[1-4096]", "more than 4096"},
           {"n[1-99999999999999999999]", "more than 4096"},
           {"r[1-4000]n[1-4000]", "more than 4096"},
       }) {
    const auto refusal = hosts_of(fmt::format("a\n\n{}\n", line));
    EXPECT_TRUE(refusal.starts_with("F, line 3, ") && refusal.find(why) != std::string::npos) << refusal;
  }
  EXPECT_EQ(hosts_of("# none\n"), "F names no host");
}

TEST(HostRangesProperty, AListReadsBackAsItsNames) {
  Chance chance;
  for (int i = 0; i < 300; ++i) {
    std::set<std::string> names;
    for (int n = chance.between(1, 60); n > 0; --n) names.insert("n" + chance.text("a-", 1) + chance.text("0129", 3));
    const auto read = expand_ranges(whole_host_list({names.begin(), names.end()}), 100).names;
    ASSERT_EQ(std::set(read.begin(), read.end()), names);
  }
}

Environment slurm_task() {
  return {{"SLURM_PROCID", "4"},
          {"SLURM_LOCALID", "0"},
          {"SLURM_NODEID", "2"},
          {"SLURM_STEP_NUM_TASKS", "5"},
          {"SLURM_STEP_TASKS_PER_NODE", "2(x2),1"},
          {"SLURM_STEP_NODELIST", "n[07-08],z"},
          {"SLURM_JOB_ID", "12"},
          {"SLURMD_NODENAME", "z"}};
}

Launch launch_in(Environment environment, const Environment& changes = {}, const JobFlags& flags = {}) {
  for (const auto& [name, value] : changes) environment[name] = value;
  return read_launch(flags, environment, Host{.gpus = 8});
}

TEST(Scheduler, ATaskOfSrunIsARank) {
  const auto launch = launch_in(slurm_task());
  EXPECT_EQ(std::tuple(launch.index.value, launch.count.value, launch.host.value, launch.listed_as, launch.local_ranks),
            std::tuple(4, 5, "n07", "z", 8));
  EXPECT_TRUE(launch.problems.empty());
  EXPECT_EQ(launch_in(slurm_task(), {{"SLURM_NODEID", "1"}}).local_ranks, 1);
  EXPECT_NE(launch_in(slurm_task(), {{"SLURM_JOB_ID", "13"}}).port.value, launch.port.value);
}

TEST(Scheduler, TheUsersOwnSettingsWin) {
  EXPECT_EQ(launch_in(slurm_task(), {{"MASTER_ADDR", "m"}, {"MASTER_PORT", "99"}, {"WORLD_SIZE", "5"}}).master(),
            "m:99");
  EXPECT_EQ(launch_in(slurm_task(), {}, {{"--master", "f:98"}}).master(), "f:98");
  EXPECT_EQ(launch_in(slurm_task(), {{"RANK", "1"}, {"WORLD_SIZE", "2"}}).count.value, 2);
}

TEST(Scheduler, ABatchScriptOrAShellIsNoRank) {
  EXPECT_EQ(launch_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}).launcher, Launcher::alone);
  EXPECT_EQ(launch_in(slurm_task(), {{"SLURM_PTY_PORT", "4000"}}).launcher, Launcher::alone);
}

TEST(Scheduler, OpenMpisListOfNodesStandsInForPmix) {
  const auto master_for = [](const char* regex, const char* nodes) {
    const Environment rank{{"OMPI_COMM_WORLD_RANK", "1"},
                           {"OMPI_COMM_WORLD_SIZE", "3"},
                           {"OMPI_MCA_orte_node_regex", regex},
                           {"OMPI_MCA_orte_num_nodes", nodes}};
    return launch_in(slurm_task(), rank).host.value;
  };
  EXPECT_EQ(master_for("n[3:100-102]@0(3)", "3"), "n100");
  EXPECT_EQ(master_for("gpu[2:8-10],big1@0(4)", "4"), "gpu08");
  EXPECT_EQ(master_for("login,gpu[1:2-3,1]@0(4)", "3"), "");
}

TEST(Scheduler, MpichNeedsAMasterUnlessAllRanksAreHere) {
  const Environment rank{{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "2"}};
  EXPECT_EQ(launch_in(rank).host.value, "127.0.0.1");
  EXPECT_EQ(launch_in(rank, {{"PMI_SIZE", "4"}}).problems.at(0).setting, "MASTER_ADDR");
}

}  // namespace
}  // namespace ddpdoctor
