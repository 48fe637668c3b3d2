

#include "diagnosis/rdma/rules.h"
#include "predict/nccl_rails.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

class PortRules {
 public:
  explicit PortRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        rails_(rails_in_use(facts)),
        most_rails_(std::ranges::max(rails_, {}, &std::vector<Rail>::size).size()),
        for_gloo_(uses_gloo_over_rdma(roster_)),
        for_nccl_(uses_nccl(roster_) && spans_nodes(roster_)) {}

  // NCCL doesn't agree on a network: a node that falls back to sockets can't talk to those that didn't.
  std::optional<Finding> without_rails(Position member) const {
    if (!rails_[member].empty()) return std::nullopt;
    const bool breaks = for_gloo_ || (for_nccl_ && most_rails_ > 0);
    auto finding = why_no_rails(member, breaks);
    const bool is_cpu_job = !for_gloo_ && !for_nccl_;
    if (!finding || (is_cpu_job && finding->code != Code::rdma_path)) return std::nullopt;
    finding->severity = breaks ? Severity::error : Severity::warning;
    finding->summary += for_gloo_ ? ", and Gloo was asked to use RDMA"
                        : breaks  ? ", so NCCL will use sockets there and RDMA elsewhere, which it can't mix"
                                  : ", so NCCL would fall back to TCP";
    return finding;
  }

  std::optional<Finding> empty_gid(Position member) const {
    const auto& [node, ports] = std::tie(roster_[member].node, roster_[member].host.rdma.ports);
    Strings evidence;
    for (const auto& rail : rails_[member]) {
      const auto& port = ports[rail.port];
      if (port.gid_at(rail.gid_index) != nullptr) continue;
      Strings entries;
      for (const auto& gid : port.gids) entries.push_back(fmt::format("{} ({})", gid.index, gid.address.text()));
      evidence.push_back(fmt::format("{}, with {}: {} has nothing at {}, but {}", node,
                                     settings(member).describe("NCCL_IB_GID_INDEX"), port.name(), rail.gid_index,
                                     entries.empty() ? "no other entry either" : "has " + list_of(entries)));
    }
    if (evidence.empty()) return std::nullopt;
    Finding finding{
        .code = Code::rdma_path,
        .severity = is_used() && evidence.size() == rails_[member].size() ? Severity::error : Severity::warning,
        .summary = "The GID that NCCL will send from is empty",
        .evidence = evidence,
        .fix = {.text = "Don't copy NCCL_IB_GID_INDEX from another cluster, and make sure that the port's interface "
                        "has an IP address."}};
    add_gid_remedy(facts_, finding);
    return finding;
  }

  std::optional<Finding> memlock(Position member) const {
    constexpr Bytes too_low = 16 << 20;  // a few of NCCL's buffers
    const auto& [node, host] = std::tie(roster_[member].node, roster_[member].host);
    const auto& attempt = host.rdma.registration;
    if (rails_[member].empty() || !host.lacks_memlock()) return std::nullopt;
    const auto limit = host.resources->memlock.soft;
    Finding finding{
        .code = Code::memlock_limit,
        .severity = is_used() && *limit < too_low ? Severity::error : Severity::warning,
        .summary = "The limit on locked memory is too low for RDMA",
        .evidence = {fmt::format("{} allows {}; for {}, {}", node, bytes_text(*limit), bytes_text(attempt->size),
                                 attempt->error)},
        .fix = {.text = "Ask the administrator to make memlock unlimited where the job starts: limits.conf, "
                        "LimitMEMLOCK for slurmd, or --ulimit memlock=-1 for a container."}};
    if (!attempt->works_at_hard_limit) return finding;
    finding.summary += ", but you are allowed to raise it";
    finding.fix = {.text = "Raise it in the shell that starts the job.",
                   .commands = {R"x(ulimit -Sl "$(ulimit -Hl)")x"}};
    finding.fix.mark_tried("the memory can then be registered");
    return finding;
  }

  void check_link_layers(Findings& findings) const {
    std::vector<std::optional<std::string>> layers(roster_.size());
    for (Position i = 0; i < roster_.size(); ++i) {
      std::set<std::string_view> own;
      for (const auto& rail : rails_[i]) own.insert(roster_[i].host.rdma.ports[rail.port].link_name());
      if (own.size() == 1) layers[i] = *own.begin();
    }
    const auto [usual, members] = disagreement(layers, "InfiniBand");
    if (members.empty()) return;
    const auto nodes = names_at(roster_, members);
    findings.push_back({.code = Code::rdma_path,
                        .severity = is_used() ? Severity::error : Severity::warning,
                        .nodes = nodes,
                        .summary = fmt::format("The RDMA ports in use are {} on {} and {} elsewhere",
                                               *layers[members.front()], host_list(nodes), usual),
                        .fix = {.text = "Name ports of one kind in NCCL_IB_HCA, and make sure that they are active."}});
  }

  void check_real_transport(Findings& findings) const {
    const auto& trial = facts_.devices.nccl_group;
    if (!trial || !trial->has_passed() || contains(trial->workarounds(), Workaround::ib)) return;
    if (!contains(trial->outcome().transports, "sockets")) {
      // A plugin has a way of its own.
      std::erase_if(findings, [](const Finding& each) { return each.code == Code::rdma_unused; });
    } else if (std::ranges::none_of(rails_, &std::vector<Rail>::empty)) {
      findings.push_back({.code = Code::rdma_unused,
                          .severity = Severity::warning,
                          .summary = "NCCL used TCP sockets, although every node has an active RDMA port",
                          .fix = {.text = "Run the job with NCCL_DEBUG=INFO, and read its NET/IB lines."}});
    }
  }

 private:
  bool is_used() const { return for_gloo_ || for_nccl_; }
  const NcclSettings& settings(Position member) const { return facts_.exam.nccl[member].settings; }

  Strings inactive_ports(Position member) const {
    Strings lines;
    for (const auto& port : roster_[member].host.rdma.ports) {
      if (port.is_active() || !is_admitted(port, settings(member))) continue;
      lines.push_back(fmt::format("{}: {} is {}", roster_[member].node, port.name(), port.state));
    }
    return lines;
  }

  std::optional<Finding> why_no_rails(Position member, bool breaks) const {
    const auto& [node, rdma] = std::tie(roster_[member].node, roster_[member].host.rdma);
    Strings active;
    for (const auto& port : rdma.ports) {
      if (port.is_active() && port.link != LinkLayer::other) active.push_back(port.name());
    }
    const auto unused = [](std::string summary, Strings evidence, std::string advice) {
      return Finding{.code = Code::rdma_unused,
                     .summary = std::move(summary),
                     .evidence = std::move(evidence),
                     .fix = {.text = std::move(advice)}};
    };
    if (is_rdma_switched_off(settings(member)) && (for_nccl_ || !for_gloo_)) {
      const auto network = lower_case(settings(member).text("NCCL_NET"));
      const bool has_plugin = !network.empty() && network != "socket" && !network.starts_with("ib");
      if ((active.empty() || has_plugin) && !breaks) return std::nullopt;
      const auto* name = settings(member).number("NCCL_IB_DISABLE") != 0 ? "NCCL_IB_DISABLE" : "NCCL_NET";
      return unused("RDMA is switched off", {fmt::format("{} has {}", node, settings(member).describe(name))},
                    "Unless that setting works around a known fault, remove it and run the check again.");
    }
    if (auto down = inactive_ports(member); !down.empty()) {
      return Finding{.code = Code::rdma_path,
                     .summary = "No RDMA port that NCCL may use is active",
                     .evidence = std::move(down),
                     .fix = {.text = std::string(revive_a_port)}};
    }
    if (!active.empty()) {
      return unused("NCCL_IB_HCA matches no RDMA port",
                    {fmt::format("{} has {}, and the ports {}", node, settings(member).describe("NCCL_IB_HCA"),
                                 list_of(active, 8))},
                    "Name this node's own devices in NCCL_IB_HCA, or remove it.");
    }
    if (!rdma.unusable.empty() || !rdma.trouble.empty()) {
      return unused("There is RDMA hardware that libibverbs can't use",
                    {fmt::format("{}: {}", node, rdma.unusable.empty() ? rdma.trouble : rdma.unusable.front())},
                    "Install ibverbs-providers (rdma-core), load ib_uverbs, and give a container /dev/infiniband.");
    }
    if (!breaks) return std::nullopt;
    return Finding{.code = for_gloo_ ? Code::backend_unavailable : Code::rdma_path,
                   .summary = "There is no RDMA device",
                   .fix = {.text = for_gloo_ ? "Use Gloo over TCP (--transport tcp)."
                                             : "Leave that node out, or give it its RDMA devices."}};
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  std::vector<std::vector<Rail>> rails_;
  std::size_t most_rails_;
  bool for_gloo_;
  bool for_nccl_;
};

}  // namespace

Findings rdma_findings(const ClusterFacts& facts) {
  if (facts.exam.nccl.empty()) return {};
  // A node that is admitted by itself will have peers.
  if (!spans_nodes(facts.roster) && !uses_gloo_over_rdma(facts.roster))
    return facts.launch().smoke ? rail_findings(facts) : Findings{};
  const PortRules rules(facts);
  auto findings = rail_findings(facts);
  for (const auto rule : {&PortRules::without_rails, &PortRules::empty_gid, &PortRules::memlock}) {
    add_for_each_member(findings, facts.roster, [&](Position i) { return (rules.*rule)(i); });
  }
  rules.check_link_layers(findings);
  rules.check_real_transport(findings);
  append(findings, rdma_path_findings(facts));
  return findings;
}

}  // namespace ddpdoctor
