

#include "diagnosis/rdma/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

using Tests = std::vector<const RdmaTest*>;

class RdmaPathRules {
 public:
  explicit RdmaPathRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        survey_(*facts.devices.rdma),
        is_used_(uses_nccl(roster_) || uses_gloo_over_rdma(roster_)) {}

  Findings findings() {
    using enum RdmaOutcome;
    Findings found;
    const auto judge = [&](const auto& is_of_kind, Finding (RdmaPathRules::*word)(const Tests&) const) {
      Tests failed;
      for (const auto& test : survey_.tests) {
        if (is_of_kind(test) && !is_for_lack_of_memlock(test)) failed.push_back(&test);
      }
      if (failed.empty()) return;
      auto& finding = found.emplace_back((this->*word)(failed));
      const bool breaks = finding.code == Code::data_corruption ||
                          std::ranges::any_of(failed, [&](const RdmaTest* test) { return is_cut(*test); });
      finding.severity = is_used_ && breaks ? Severity::error : Severity::warning;
      for (const auto* test : failed) add_unique(finding.evidence, describe(*test));
      if (is_used_ && !breaks)
        finding.fix.text += " Other ports work: if these ports are not on the fabric, leave them out of NCCL_IB_HCA.";
    };
    judge([](const RdmaTest& test) { return test.result.outcome == cannot_open; }, &RdmaPathRules::unopened);
    judge(
        [](const RdmaTest& test) {
          return is_one_of(test.result.outcome, {cannot_connect, no_answer, write_failed}) && test.passing_mtu == 0;
        },
        &RdmaPathRules::unreached);
    judge([](const RdmaTest& test) { return test.passing_mtu != 0; }, &RdmaPathRules::black_hole);
    judge([](const RdmaTest& test) { return test.result.outcome == corrupted; }, &RdmaPathRules::damage);
    check_mtus(found);
    return found;
  }

 private:
  const RdmaPort& port(Position member, const Rail& rail) const { return roster_[member].host.rdma.ports[rail.port]; }

  std::string end_text(Position member, const Rail& rail) const {
    const auto& own = port(member, rail);
    const Gid* gid = own.link == LinkLayer::ethernet ? own.gid_at(rail.gid_index) : nullptr;
    return fmt::format("{} {}{}", roster_[member].node, own.name(),
                       gid != nullptr ? fmt::format(" (GID {}, {})", gid->index, gid->address.text()) : "");
  }

  std::string describe(const RdmaTest& test) const {
    const auto* stage =
        test.result.outcome == RdmaOutcome::write_failed ? "the ping-pong passes, but a large write gives " : "";
    return fmt::format("{} -> {}: {}{}", end_text(test.from, test.from_rail), end_text(test.to, test.to_rail), stage,
                       test.result.error);
  }

  bool is_for_lack_of_memlock(const RdmaTest& test) const {
    return test.result.outcome == RdmaOutcome::cannot_open &&
           roster_[test.failed_at_target ? test.to : test.from].host.lacks_memlock();
  }

  // NCCL picks among the ports by their place on the bus, so one that fails beside others that work may be unused.
  bool is_cut(const RdmaTest& failed) const {
    const auto works_at = [&](Position RdmaTest::* end) {
      return std::ranges::any_of(survey_.tests, [&](const RdmaTest& test) {
        return test.has_passed() && roster_[test.*end].node == roster_[failed.*end].node;
      });
    };
    return !works_at(&RdmaTest::from) || !works_at(&RdmaTest::to);
  }

  Strings culprits(const Tests& failed) const {
    const auto edge_of = [](const RdmaTest& test) {
      return Edge{(test.from * limits::rdma_ports) + test.from_rail.port,
                  (test.to * limits::rdma_ports) + test.to_rail.port};
    };
    std::vector<Edge> all;
    std::vector<Edge> bad;
    all.reserve(survey_.tests.size());
    bad.reserve(failed.size());
    for (const auto& test : survey_.tests) all.push_back(edge_of(test));
    for (const auto* test : failed) bad.push_back(edge_of(*test));
    Positions members;
    for (const auto& culprit : find_culprits(all, bad, 2, FailureShape::inbound))
      members.push_back(culprit.vertex / limits::rdma_ports);
    return names_at(roster_, members);
  }

  Finding unopened(const Tests& failed) const {
    Positions members;
    for (const auto* test : failed) members.push_back(test->failed_at_target ? test->to : test->from);
    return {.code = Code::rdma_path,
            .nodes = names_at(roster_, members),
            .summary = "An active RDMA port can't set up a reliable connection",
            .fix = {.text = "Ask the administrator to look in dmesg for its driver's messages."}};
  }

  Finding unreached(const Tests& failed) const {
    const bool is_roce = port(failed.front()->from, failed.front()->from_rail).link == LinkLayer::ethernet;
    const bool is_silent = failed.front()->result.outcome != RdmaOutcome::cannot_connect;
    Finding finding{.code = Code::rdma_path, .nodes = culprits(failed)};
    finding.fix.text =
        !is_roce ? "Ask the administrator whether these ports are on one fabric and in one partition."
        : is_silent
            ? "Ask the administrator to let RoCE (UDP port 4791) pass between these addresses, in both directions."
            : "Ask the administrator whether these addresses are on one network, or have a route.";
    const auto changed =
        positions_where(roster_, [&](Position i) { return !changes_for(facts_, Workaround::gid, i).empty(); });
    const bool is_gid = add_gid_remedy(facts_, finding);
    if (is_gid) finding.nodes = names_at(roster_, changed);
    finding.summary =
        fmt::format(fmt::runtime(is_gid ? "The GID that NCCL will use on {} doesn't reach the other nodes"
                                        : "RDMA to or from {} doesn't get through, although the ports are active"),
                    host_list(finding.nodes));
    return finding;
  }

  Finding black_hole(const Tests& failed) const {
    const auto nodes = culprits(failed);
    return {.code = Code::rdma_mtu,
            .nodes = nodes,
            .summary =
                fmt::format("Full-sized RDMA packets to or from {} vanish: the ports use MTU {}, and {} gets through",
                            host_list(nodes), failed.front()->mtu, failed.front()->passing_mtu),
            .fix = {.text = "Ask the administrator to set the same MTU on the switch ports and on the nodes."}};
  }

  Finding damage(const Tests& failed) const {
    const auto nodes = culprits(failed);
    return {
        .code = Code::data_corruption,
        .nodes = nodes,
        .summary = fmt::format("Data written by RDMA to or from {} arrives changed", host_list(nodes)),
        .fix = {.text = "Keep jobs off those nodes, and ask the administrator to test their RDMA cards and memory."}};
  }

  void check_mtus(Findings& found) const {
    std::vector<std::optional<std::string>> mtus(roster_.size());
    int largest = 0;
    // The first pair that differs names the rail, and each node's port on a like rail has a vote.
    const auto* odd = first_where(survey_.tests, [&](const RdmaTest& test) {
      return port(test.from, test.from_rail).mtu != port(test.to, test.to_rail).mtu;
    });
    if (odd == nullptr) return;
    const auto rail = static_cast<std::size_t>(std::ranges::find(survey_.rails[odd->from], odd->from_rail) -
                                               survey_.rails[odd->from].begin());
    for (Position i = 0; i < roster_.size(); ++i) {
      if (i != odd->to && rail >= survey_.rails[i].size()) continue;
      const int mtu = port(i, i == odd->to ? odd->to_rail : survey_.rails[i][rail]).mtu;
      mtus[i] = std::to_string(mtu);
      largest = std::max(largest, mtu);
    }
    const auto [usual, members] = disagreement(mtus, std::to_string(largest));
    if (members.empty()) return;
    const auto nodes = names_at(roster_, members);
    found.push_back(
        {.code = Code::rdma_mtu,
         .severity = Severity::warning,
         .nodes = nodes,
         .summary = fmt::format(
             "The RDMA MTU is {} on {} and {} elsewhere, which works only where both ends settle on the smaller",
             *mtus[members.front()], host_list(nodes), usual),
         .evidence = {fmt::format("{} has {}, and {} has {}", end_text(odd->from, odd->from_rail),
                                  port(odd->from, odd->from_rail).mtu, end_text(odd->to, odd->to_rail),
                                  port(odd->to, odd->to_rail).mtu)},
         .fix = {.text = "Ask the administrator for one MTU on all of the fabric's interfaces. The RoCE MTU follows "
                         "the Ethernet interface's MTU."}});
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  const RdmaSurvey& survey_;
  bool is_used_;
};

}  // namespace

bool add_gid_remedy(const ClusterFacts& facts, Finding& finding) {
  const auto& remedy = facts.devices.rdma_remedy;
  if (!remedy || !remedy->has_passed()) return false;
  finding.fix.text =
      "Use the GID that has the port's IPv4 address and RoCE v2. NCCL 2.21 and later find it themselves if "
      "NCCL_IB_GID_INDEX is -1 or unset.";
  for (Position i = 0; i < facts.roster.size(); ++i)
    finding.fix.change_all(facts.roster[i].node, changes_for(facts, Workaround::gid, i));
  finding.fix.mark_tried("RDMA writes pass between the nodes");
  return true;
}

Findings rdma_path_findings(const ClusterFacts& facts) {
  return facts.devices.rdma ? RdmaPathRules(facts).findings() : Findings{};
}

}  // namespace ddpdoctor
