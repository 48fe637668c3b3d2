#include <utility>

#include "diagnosis/gpu/names.h"
#include "diagnosis/rdma/rules.h"
#include "predict/nccl_rails.h"
#include "predict/node_rails.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

// The ordinal of the one that is nearest on its switch.
std::optional<int> gpu_beside(const GpuView& cuda, const PciPlace& place) {
  std::optional<int> best;
  for (int ordinal = 0; cuda.gpu_at(ordinal) != nullptr; ++ordinal) {
    const auto& own = cuda.card_at(ordinal).place;
    if (share_a_switch(own, place) && (!best || nearness(own, place) > nearness(cuda.card_at(*best).place, place)))
      best = ordinal;
  }
  return best;
}

// These go by the PCI tree and not by NCCL's log, since NCCL steers round a port that is slow or gone.
class RailRules {
 public:
  explicit RailRules(const ClusterFacts& facts)
      : facts_(facts), roster_(facts.roster), is_smoke_(facts.launch().smoke.has_value()) {
    const auto rails = chosen_rails(roster_, facts.exam.nccl);
    const auto ordinals = uses_cuda(roster_) ? gpu_ordinals(roster_) : std::vector<std::vector<int>>{};
    for (const auto& members : members_by_node(roster_)) {
      Node node{members.front(), rails_of(roster_, members, rails), cards_in_use(roster_, members, ordinals)};
      // The same GPUs in the same slots, so that a job's share of one node isn't held to its share of another. A
      // virtual machine's slots may be random.
      Strings slots;
      for (const auto& card : node.gpus)
        slots.push_back(card.model + " " + (card.place.is_flat() ? "" : card.place.root_port()));
      std::ranges::sort(slots);
      if (!node.rails.empty()) kinds_[join(slots, ",")].push_back(std::move(node));
    }
  }

  Findings findings() {
    for (const auto& [kind, nodes] : kinds_) {
      const auto& fullest = *std::ranges::max_element(
          nodes, {}, [](const Node& node) { return std::pair(switches_with_a_rail(node).size(), node.rails.size()); });
      for (const auto& node : nodes) {
        if (!judge_count(node, fullest)) judge_switches(node);
      }
      judge_rates(nodes);
    }
    return std::move(found_);
  }

 private:
  struct Node {
    Position member;
    NodeRails rails;
    std::vector<PciCard> gpus;
  };

  static std::set<std::string> switches_with_a_rail(const Node& node) {
    std::set<std::string> switches;
    for (const auto& rail : node.rails) {
      for (const auto& gpu : node.gpus) {
        if (share_a_switch(gpu.place, rail.port().place)) switches.insert(gpu.place.root_port());
      }
    }
    return switches;
  }

  // Those that are no rails, on that switch; or where the tree is unknown, anywhere.
  Strings idle_ports(const Node& node, const PciPlace& place, const std::string& model) const {
    const auto& member = roster_[node.member];
    Strings lines;
    for (const auto& port : member.host.rdma.ports) {
      const bool is_a_rail =
          std::ranges::any_of(node.rails, [&](const NodeRail& rail) { return rail.port().name() == port.name(); });
      const bool may_be_it = !port.place.is_flat() ? share_a_switch(place, port.place) : port.model == model;
      if (is_a_rail || !may_be_it || !is_admitted(port, facts_.exam.nccl[node.member].settings)) continue;
      lines.push_back(port.is_active()
                          ? fmt::format("{}: {} has only {}", member.node, port.name(), rate_text(port.rate))
                          : fmt::format("{}: {} is {}", member.node, port.name(), port.state));
    }
    return lines;
  }

  bool is_left_out_by_setting(const Node& node, const PciPlace& place) const {
    return std::ranges::any_of(roster_[node.member].host.rdma.ports, [&](const RdmaPort& port) {
      return share_a_switch(place, port.place) && port.is_active() && port.rate >= node.rails.front().port().rate &&
             !is_admitted(port, facts_.exam.nccl[node.member].settings);
    });
  }

  // The card is there, so it says nothing against the node.
  void add_left_out(const Node& node, const PciPlace& place) {
    const auto& name = roster_[node.member].node;
    add_or_join(
        found_,
        {.code = Code::rdma_unused,
         .severity = Severity::warning,
         .nodes = {name},
         .summary = "NCCL_IB_HCA leaves out the RDMA port of one of the job's GPUs",
         .evidence = {fmt::format("{} has {}, and so no rail{}", name,
                                  facts_.exam.nccl[node.member].settings.describe("NCCL_IB_HCA"), gpu_on(node, place))},
         .fix = {.text = "Unless it was left out to work around a known fault, add that port to NCCL_IB_HCA."}});
  }

  std::string gpu_on(const Node& node, const PciPlace& place) const {
    const auto gpu = gpu_beside(roster_[node.member].host.cuda, place);
    return gpu ? " beside " + gpu_text(facts_, node.member, *gpu) : "";
  }

  void add_missing(const Node& node, Severity severity, std::string summary, Strings evidence, bool has_port) {
    const auto& name = roster_[node.member].node;
    add_or_join(found_,
                {.code = Code::rdma_path,
                 .severity = severity,
                 .nodes = {name},
                 .summary = std::move(summary) + (has_port ? ": its port is down or slow" : ": its card is gone"),
                 .evidence = std::move(evidence),
                 .fix = {.text = has_port ? std::string(revive_a_port)
                                          : "Run lspci to see whether the card is there. Have the node rebooted. If "
                                            "the card is still missing, have it reseated or else replaced."},
                 .symptom = "",
                 .brief = name + " lacks a rail"});
  }

  bool judge_count(const Node& node, const Node& fullest) {
    const bool has_fewer = node.rails.size() < fullest.rails.size() ||
                           switches_with_a_rail(node).size() < switches_with_a_rail(fullest).size();
    if (!has_fewer) return false;
    const auto partners = counterparts(fullest.rails, node.rails);
    Strings evidence;
    Strings idle;
    for (std::size_t k = 0; k < partners.size(); ++k) {
      if (partners[k] != nullptr) continue;
      const auto& port = fullest.rails[k].port();
      if (is_left_out_by_setting(node, port.place)) {
        add_left_out(node, port.place);
        continue;
      }
      for (const auto& line : idle_ports(node, port.place, port.model)) add_unique(idle, line);
      if (port.place.is_known()) {
        evidence.push_back(fmt::format("{} has no rail{}, where {} has {}", roster_[node.member].node,
                                       gpu_on(node, port.place), roster_[fullest.member].node, port.name()));
      }
    }
    // Clusters have nodes with half as many, and a setting can leave some out.
    const bool may_be_meant = fullest.rails.size() % node.rails.size() == 0 || node.gpus.empty() ||
                              facts_.exam.nccl[node.member].settings.text("NCCL_IB_HCA") !=
                                  facts_.exam.nccl[fullest.member].settings.text("NCCL_IB_HCA");
    append(evidence, idle);
    if (evidence.empty()) return false;
    add_missing(
        node, is_smoke_ && !may_be_meant ? Severity::error : Severity::warning,
        fmt::format("A node lacks one of the {} that similar nodes have", count_of(fullest.rails.size(), "RDMA rail")),
        std::move(evidence), !idle.empty());
    return true;
  }

  // No board has a rail beside all of its GPUs but one.
  void judge_switches(const Node& node) {
    constexpr std::size_t least_to_tell = 3;
    const auto served = switches_with_a_rail(node);
    const auto others = those(node.gpus, [&](const PciCard& gpu) { return !served.contains(gpu.place.root_port()); });
    const auto is_with_the_first = [&](const PciCard& gpu) { return share_a_switch(gpu.place, others.front().place); };
    if (served.size() < least_to_tell || others.empty() || !std::ranges::all_of(others, is_with_the_first)) return;
    const auto& place = others.front().place;
    if (is_left_out_by_setting(node, place)) return add_left_out(node, place);
    Strings evidence{fmt::format("{} has no rail{}", roster_[node.member].node, gpu_on(node, place))};
    const auto idle = idle_ports(node, place, node.rails.front().port().model);
    append(evidence, idle);
    add_missing(node, Severity::warning, "One GPU lacks the RDMA rail that the node's other GPUs have",
                std::move(evidence), !idle.empty());
  }

  void judge_rates(const std::vector<Node>& nodes) {
    std::map<std::string, Rate> usual;  // by the card's model
    std::set<std::multiset<Rate>> layouts;
    for (const auto& node : nodes) {
      std::multiset<Rate> rates;
      for (const auto& rail : node.rails) {
        rates.insert(rail.port().rate);
        usual[rail.port().model] = std::max(usual[rail.port().model], rail.port().rate);
      }
      layouts.insert(rates);
    }
    for (const auto& node : nodes) {
      for (const auto& rail : node.rails) {
        // Without GPUs, nothing tells a rail from a port for storage. What every node has may be meant.
        if (!node.gpus.empty() && !rail.port().model.empty())
          judge_rate(rail, usual[rail.port().model], layouts.size() > 1, nodes.size() > 1 && layouts.size() == 1);
      }
    }
  }

  void judge_rate(const NodeRail& rail, Rate usual, bool stands_out, bool is_everywhere) {
    const auto& [node, port] = std::tie(roster_[rail.member].node, rail.port());
    if (port.rate <= Rate{} || port.rate >= usual) return;
    const bool is_unfit = is_smoke_ && stands_out && port.rate < usual * (1 - facts_.launch().smoke->bars().error);
    add_or_join(
        found_,
        {.code = Code::slow_link,
         .severity = is_unfit        ? Severity::error
                     : is_everywhere ? Severity::info
                                     : Severity::warning,
         .nodes = {node},
         .summary = "An RDMA rail has come up at a lower rate than similar ports",
         .evidence = {fmt::format("{}: {} has {}, where they have {}", node, rail_text(facts_, rail.member, port),
                                  rate_text(port.rate), rate_text(usual))},
         .fix = {.text = "Have its cable and transceivers reseated or replaced, and look at the switch port."},
         .symptom = "",
         .brief = fmt::format("{}'s {} is at {}", node, port.name(), rate_text(port.rate))});
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  bool is_smoke_;
  std::map<std::string, std::vector<Node>> kinds_;
  Findings found_;
};

}  // namespace

std::string rail_text(const ClusterFacts& facts, Position member, const RdmaPort& port) {
  const auto gpu = gpu_beside(facts.roster[member].host.cuda, port.place);
  return port.name() + (gpu ? fmt::format(", beside {},", gpu_text(facts, member, *gpu)) : "");
}

Findings rail_findings(const ClusterFacts& facts) {
  const bool has_ports =
      std::ranges::any_of(facts.roster, [](const Member& each) { return !each.host.rdma.ports.empty(); });
  return has_ports ? RailRules(facts).findings() : Findings{};
}

}  // namespace ddpdoctor
