// NCCL goes on without NVLS or GPUDirect, and warns of neither.
#include "diagnosis/gpu/names.h"
#include "diagnosis/nccl/rules.h"

namespace ddpdoctor {
namespace {

// Equal for nodes on which NCCL should find the same ways.
std::string shape_of_node(const Member& member) {
  const auto& cuda = member.host.cuda;
  return fmt::format("{} x {}", cuda.gpus.size(), cuda.gpus.empty() ? "" : cuda.gpus.front().name);
}

void judge_nvls(const ClusterFacts& facts, Findings& findings) {
  const auto trials =
      those(facts.devices.nccl_nodes, [](const NcclTrial& trial) { return trial.has_passed_as_it_is(); });
  std::set<std::string> have_it;
  for (const auto& trial : trials) {
    if (trial.outcome().has_nvls(Nvls::available)) have_it.insert(shape_of_node(facts.roster[trial.members.front()]));
  }
  for (const auto& trial : trials) {
    const auto& member = facts.roster[trial.members.front()];
    const bool is_unbound = trial.outcome().has_nvls(Nvls::unbound);
    if (!is_unbound && !(trial.outcome().has_nvls(Nvls::unavailable) && have_it.contains(shape_of_node(member))))
      continue;
    add_or_join(findings,
                {.code = Code::fabric_manager,
                 .severity = Severity::warning,
                 .nodes = {member.node},
                 .summary = "NCCL is not using NVLS (reductions in the NVSwitches), so allreduce is slower",
                 .evidence = {member.node +
                              (is_unbound ? ": NCCL failed to bind its multicast memory"
                                          : ": the driver offers no multicast, although it does on similar nodes")},
                 .fix = {.text = std::string(nvls_advice)},
                 .brief = "no NVLS on " + member.node});
  }
}

class GpuDirectRules {
 public:
  GpuDirectRules(const ClusterFacts& facts, const GroupRun& run)
      : facts_(facts), roster_(facts.roster), run_(run), ordinals_(gpu_ordinals(roster_)) {
    for (const auto& routes : run.routes) {
      const auto& member = roster_[routes.member];
      for (const auto& nic : routes.nics) {
        if (!nic.is_direct) continue;
        direct_[member.node].insert(nic.name);
        shapes_with_it_.insert(shape_of_node(member));
      }
    }
  }

  void judge(Findings& findings) {
    for (const auto& routes : run_.routes) {
      const auto& member = roster_[routes.member];
      const int ordinal = ordinal_of(routes, ordinals_);
      for (const auto& nic : routes.nics) {
        const auto& direct = direct_[member.node];
        const bool is_beside = is_beside_a_gpu_that_can(member, ordinal, nic);
        if (direct.contains(nic.name) ||
            !(is_beside || (direct.empty() && shapes_with_it_.contains(shape_of_node(member)))))
          continue;
        add_or_join(
            findings,
            {.code = Code::gpudirect_off,
             .severity = Severity::warning,
             .nodes = {member.node},
             .summary = "NCCL sends through the host's memory, without GPUDirect RDMA, " + cause_on(routes.member),
             .evidence = {fmt::format("{}: {} uses {} without it, although {}", member.node,
                                      gpu_text(facts_, routes.member, ordinal), nic.name,
                                      is_beside ? "they share a PCIe switch" : "similar nodes have it")},
             .fix = {.text = advice_on(routes.member)},
             .brief = "no GPUDirect on " + member.node});
      }
    }
  }

 private:
  // Elsewhere NCCL rightly leaves it off, and a desktop's card doesn't have it.
  static bool is_beside_a_gpu_that_can(const Member& member, int ordinal, const NicUse& nic) {
    const auto& card = member.host.cuda.card_at(ordinal);
    return !card.is_display && std::ranges::any_of(member.host.rdma.ports, [&](const RdmaPort& port) {
      return contains(split(nic.name, '+'), port.device) && share_a_switch(card.place, port.place);
    });
  }

  bool is_by_setting(Position member) const { return facts_.exam.nccl[member].settings.has("NCCL_NET_GDR_LEVEL"); }

  std::string cause_on(Position member) const {
    return is_by_setting(member) ? "with " + facts_.exam.nccl[member].settings.describe("NCCL_NET_GDR_LEVEL")
           : roster_[member].host.rdma.has_peer_memory ? "although its kernel module is loaded"
                                                       : "and no kernel module for it is loaded";
  }

  std::string advice_on(Position member) const {
    if (is_by_setting(member))
      return "Unless that setting works around a known fault, remove it and run the check again.";
    return roster_[member].host.rdma.has_peer_memory
               ? "Run the job with NCCL_DEBUG=INFO, and read its lines on GPU Direct RDMA. Look at NCCL_TOPO_FILE too."
               : "Ask the administrator to load nvidia_peermem, or to install NVIDIA's open driver, which needs no "
                 "module.";
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  const GroupRun& run_;
  std::vector<std::vector<int>> ordinals_;
  std::map<std::string, std::set<std::string>> direct_;  // the cards of each node
  std::set<std::string> shapes_with_it_;
};

}  // namespace

Findings nccl_route_findings(const ClusterFacts& facts) {
  Findings findings;
  judge_nvls(facts, findings);
  if (const auto& trial = facts.devices.nccl_group; trial && trial->has_passed_as_it_is())
    GpuDirectRules(facts, trial->outcome()).judge(findings);
  return findings;
}

}  // namespace ddpdoctor
