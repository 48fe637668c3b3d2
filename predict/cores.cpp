#include "predict/cores.h"

#include <algorithm>
#include <map>

namespace ddpdoctor {

std::vector<std::size_t> allowed_cpus(const Resources& resources) {
  const auto mask = from_hex(resources.cpu_mask).value_or("");
  std::vector<std::size_t> cpus;
  for (std::size_t cpu = 0; cpu < 8 * mask.size(); ++cpu) {
    if (((static_cast<unsigned char>(mask[cpu / 8]) >> (cpu % 8)) & 1U) != 0) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<double> cpus_a_rank(const Roster& roster) {
  std::map<std::string, std::map<std::size_t, int>> ranks_on_cpu;  // by machine
  std::map<std::string, int> ranks_on_node;
  for (const auto& member : roster) {
    const auto resources = member.host.resources.value_or(Resources{});
    auto& sharers = ranks_on_cpu[resources.machine];
    for (const auto cpu : allowed_cpus(resources)) sharers[cpu] += member.launch.local_ranks;
    ranks_on_node[member.node] += member.launch.local_ranks;
  }
  std::vector<double> shares;
  for (const auto& member : roster) {
    const auto resources = member.host.resources.value_or(Resources{});
    const double neighbours = ranks_on_node[member.node];
    auto& sharers = ranks_on_cpu[resources.machine];
    double share = resources.cpu_mask.empty() ? member.host.cpus / neighbours : 0;
    for (const auto cpu : allowed_cpus(resources)) share += 1.0 / sharers[cpu];
    constexpr double rounding = 1e-9;  // six sixths are one
    shares.push_back(rounding + (resources.cpu_quota ? std::min(share, *resources.cpu_quota / neighbours) : share));
  }
  return shares;
}

std::vector<int> threads_a_rank(const Roster& roster) {
  constexpr double most_of_use = 8;  // layers as small as these give more threads too little to do
  const auto shares = cpus_a_rank(roster);
  std::vector<int> threads;
  for (Position i = 0; i < roster.size(); ++i) {
    const auto& training = roster[i].launch.training;
    threads.push_back(training && training->threads ? *training->threads
                                                    : static_cast<int>(std::clamp(shares[i], 1.0, most_of_use)));
  }
  return threads;
}

}  // namespace ddpdoctor
