
#include "diagnosis/rdma/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

// "mlx5_0:1 and mlx5_1:1, InfiniBand at 400 Gbit/s, MTU 4096".
std::string rails_text(const RdmaView& rdma, const std::vector<Rail>& rails) {
  Strings names;
  for (const auto& rail : rails) names.push_back(rdma.ports[rail.port].name());
  const auto& port = rdma.ports[rails.front().port];
  const auto spare = static_cast<std::size_t>(std::ranges::count_if(rdma.ports, &RdmaPort::is_active)) - rails.size();
  return fmt::format("{}, {} at {}, MTU {}{}{}", list_of(names, 3), port.link_name(), rate_text(port.rate), port.mtu,
                     port.link == LinkLayer::ethernet ? fmt::format(", GID {}", rails.front().gid_index) : "",
                     spare > 0 ? fmt::format(", and {} unused", count_of(spare, "other active port")) : "");
}

}  // namespace

StageSummary rdma_stage(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  if (std::ranges::none_of(roster, [](const Member& member) { return member.host.rdma.has_hardware(); }))
    return not_needed("no RDMA device");
  if (facts.exam.nccl.empty()) return not_needed("not reached");
  const auto rails = rails_in_use(facts);
  const auto users = positions_where(roster, [&](Position i) { return !rails[i].empty(); });
  if (users.empty()) return not_needed("no RDMA port that NCCL would use");
  const auto text = fmt::format("{} has {}", roster[users.front()].node,
                                rails_text(roster[users.front()].host.rdma, rails[users.front()]));
  const auto& survey = facts.devices.rdma;
  if (!survey) return not_needed(text + "; a test needs two nodes");
  const bool is_needed = uses_nccl(roster) || uses_gloo_over_rdma(roster);
  std::optional<Rate> slowest;
  Latency longest{};
  std::size_t passed = 0;
  for (const auto& test : survey->tests) {
    if (test.result.outcome == RdmaOutcome::not_tried)
      return {false, text + "; some pairs could not be tried", is_needed};
    if (!test.has_passed()) continue;
    ++passed;
    keep_least(slowest, std::optional(test.result.bandwidth));
    longest = std::max(longest, test.result.latency);
  }
  if (survey->tests.empty()) return {false, text + "; no pair could be tested", false};
  const auto tests = fmt::format("{}; {} of {} pass", text, passed, count_of(survey->tests.size(), "connection"));
  return {true, slowest ? fmt::format("{}, worst latency {}, worst rate {}", tests, latency_text(longest),
                                      rate_text(*slowest))
                        : tests};
}

}  // namespace ddpdoctor
