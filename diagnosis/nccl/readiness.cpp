#include "diagnosis/nccl/readiness.h"

#include <utility>

#include "diagnosis/gpu/rules.h"
#include "diagnosis/nccl/rules.h"
#include "diagnosis/ranks/rules.h"
#include "diagnosis/rdma/rules.h"
#include "predict/nccl_rails.h"
#include "predict/paths.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

// Only where some pairs have NVLink and some don't is it another thing than no direct copies, or all.
bool has_bridges(const ClusterFacts& facts, const Positions& members) {
  return !facts.devices.health.empty() && std::ranges::any_of(members, [&](Position i) {
    return std::ranges::any_of(facts.devices.health[i].gpus,
                               [](const GpuHealth& gpu) { return !gpu.nvlinks.peers.empty(); });
  });
}

}  // namespace

NcclReadiness::NcclReadiness(const ClusterFacts& facts)
    : facts_(facts), with_odd_library_(nodes_with_errors(nccl_library_findings(facts))) {
  auto faults = gpu_findings(facts);
  // Whether NCCL would make a copy that has failed is for it to show.
  std::erase_if(faults, [](const Finding& each) { return each.code == Code::gpu_peer_access; });
  without_gpus_ = nodes_with_errors(faults);
  without_gpus_.merge(nodes_left_alone(facts));
  // Whether a low memlock limit suffices is for NCCL to show.
  rdma_is_broken_ = std::ranges::any_of(
      rdma_findings(facts), [](const Finding& each) { return each.is_error() && each.code != Code::memlock_limit; });
}

bool NcclReadiness::spans_several_nodes(const Positions& members) const {
  return names_at(facts_.roster, members).size() > 1;
}

bool NcclReadiness::has_working_gpus(const Positions& members) const {
  return std::ranges::all_of(
      members, [&](Position i) { return has_gpu(facts_.roster[i]) && !without_gpus_.contains(facts_.roster[i].node); });
}

std::string NcclReadiness::obstacle(const Positions& members) const {
  const auto& exam = facts_.exam;
  const auto any = [&](const auto& holds) {
    return std::ranges::any_of(members, [&](Position i) { return holds(exam.nccl[i], facts_.roster[i]); });
  };
  if (!has_working_gpus(members))
    return nodes_left_alone(facts_).empty() ? "needs a working GPU for each rank" : "needs GPUs that are free";
  if (any([](const NcclView& view, const Member&) { return view.version == 0; }))
    return "needs an NCCL library; name it with --nccl-lib";
  if (any([](const NcclView& view, const Member&) { return !view.is_complete; }))
    return "its settings could not be read in time";
  if (any([](const NcclView& view, const Member&) { return view.settings.has("NCCL_COMM_ID"); })) {
    return "NCCL_COMM_ID would make it use the job's own port";
  }
  const auto& survey = exam.nccl_addresses;
  if (!spans_several_nodes(members)) {
    const auto fails_at_home = [&](const PathFault& fault) {
      return contains(members, fault.path.from) && contains(members, fault.path.to);
    };
    const bool can_connect = survey && !any([](const NcclView& view, const Member&) { return !view.bootstrap(); }) &&
                             std::ranges::none_of(survey->faults, fails_at_home);
    const bool has_one_version = std::ranges::all_of(
        members, [&](Position i) { return exam.nccl[i].version == exam.nccl[members.front()].version; });
    return !has_one_version                  ? "needs the same version everywhere"
           : can_connect || exam.nccl_remedy ? ""
                                             : "needs working addresses";
  }
  if (any([&](const NcclView& view, const Member& member) {
        return with_odd_library_.contains(member.node) || view.version / 100 != exam.nccl.front().version / 100;
      })) {
    return "needs the same version everywhere, and hosts that it can tell apart";
  }
  if (!survey || !(job_can_connect(*survey) || exam.nccl_remedy)) return "needs working addresses";
  if (job_can_connect(*survey) && is_too_slow(*survey)) return "a path is too slow for it; raise --timeout";
  return total_ranks(facts_.roster) > limits::ranks ? fmt::format("more than {} ranks", limits::ranks) : "";
}

std::vector<Workaround> NcclReadiness::assumed(const Positions& members) const {
  std::vector<Workaround> workarounds;
  if (facts_.exam.nccl_remedy && !job_can_connect(*facts_.exam.nccl_addresses))
    workarounds.push_back(Workaround::interfaces);
  if (spans_several_nodes(members) && rdma_is_broken_) {
    const auto& remedy = facts_.devices.rdma_remedy;
    workarounds.push_back(remedy && remedy->has_passed() ? Workaround::gid : Workaround::ib);
  }
  return workarounds;
}

std::optional<Workaround> NcclReadiness::next_to_retry(const NcclTrial& trial) const {
  if (is_past_workarounds(trial.run)) return std::nullopt;
  const auto& members = trial.members;
  const auto any_has = [&](const auto& holds) {
    return std::ranges::any_of(members,
                               [&](Position i) { return holds(facts_.exam.nccl[i].settings, facts_.roster[i].host); });
  };
  const bool is_whole = spans_several_nodes(members);
  std::vector<Workaround> workarounds;
  if (is_whole && facts_.exam.nccl_remedy) workarounds.push_back(Workaround::interfaces);
  if (is_whole && facts_.devices.rdma_remedy && facts_.devices.rdma_remedy->has_passed())
    workarounds.push_back(Workaround::gid);
  std::vector<Workaround> transports;
  if (std::cmp_greater(ranks_of(facts_.roster, members), names_at(facts_.roster, members).size())) {
    for (const auto& [workaround, name] :
         {std::pair{Workaround::p2p, "NCCL_P2P_DISABLE"}, {Workaround::shm, "NCCL_SHM_DISABLE"}}) {
      if (any_has(
              [variable = name](const NcclSettings& settings, const Host&) { return settings.number(variable) != 1; }))
        transports.push_back(workaround);
    }
  }
  const auto has_rdma = [](const NcclSettings& settings, const Host& host) {
    return host.rdma.has_hardware() && !is_rdma_switched_off(settings);
  };
  // Each node has passed by itself, so between nodes the network is the likelier.
  if (any_has(has_rdma) || was_seen_in_use(Workaround::ib, trial.run))
    transports.insert(is_whole ? transports.begin() : transports.end(), Workaround::ib);
  if (!is_whole)
    std::ranges::stable_partition(transports, [&](Workaround each) { return was_seen_in_use(each, trial.run); });
  // Before each, the narrower one that keeps more of the speed.
  for (const auto transport : transports) {
    if (transport == Workaround::p2p && was_seen_in_use(Workaround::nvls, trial.run))
      workarounds.push_back(Workaround::nvls);
    if (transport == Workaround::p2p && has_bridges(facts_, members)) workarounds.push_back(Workaround::pcie_p2p);
    if (transport == Workaround::ib && trial.run.has_gpudirect()) workarounds.push_back(Workaround::gpudirect);
    workarounds.push_back(transport);
  }
  const auto* next = first_where(
      workarounds, [&](Workaround each) { return !contains(trial.assumed, each) && !contains(trial.retried, each); });
  return next != nullptr ? std::optional(*next) : std::nullopt;
}

}  // namespace ddpdoctor
