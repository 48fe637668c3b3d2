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

// Whether the run's log shows the transport that this workaround switches off.
bool was_seen_in_use(Workaround workaround, const GroupRun& run) {
  const std::string_view prefix = workaround == Workaround::p2p ? "P2P" : workaround == Workaround::shm ? "SHM" : "IB";
  return std::ranges::any_of(run.transports, [&](const std::string& name) { return name.starts_with(prefix); });
}

}  // namespace

NcclReadiness::NcclReadiness(const ClusterFacts& facts)
    : facts_(facts), with_odd_library_(nodes_with_errors(nccl_library_findings(facts))) {
  auto faults = gpu_findings(facts);
  const auto of_peers =
      std::ranges::partition(faults, [](const Finding& each) { return each.code != Code::gpu_peer_access; });
  without_gpus_ = nodes_with_errors({faults.begin(), of_peers.begin()});
  without_peer_access_ = nodes_with_errors({of_peers.begin(), of_peers.end()});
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
  if (!has_working_gpus(members)) return "needs a working GPU for each rank";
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
    return !has_one_version ? "needs one version" : can_connect || exam.nccl_remedy ? "" : "needs working addresses";
  }
  if (any([&](const NcclView& view, const Member& member) {
        return with_odd_library_.contains(member.node) || view.version / 100 != exam.nccl.front().version / 100;
      })) {
    return "needs one version, and hosts that it can tell apart";
  }
  if (!survey || !(job_can_connect(*survey) || exam.nccl_remedy)) return "needs working addresses";
  if (job_can_connect(*survey) && is_too_slow(*survey)) return "a path is too slow for it; raise --timeout";
  return total_ranks(facts_.roster) > limits::ranks ? fmt::format("more than {} ranks", limits::ranks) : "";
}

std::vector<Workaround> NcclReadiness::assumed(const Positions& members) const {
  std::vector<Workaround> workarounds;
  if (facts_.exam.nccl_remedy && !job_can_connect(*facts_.exam.nccl_addresses))
    workarounds.push_back(Workaround::interfaces);
  if (!spans_several_nodes(members)) {
    if (without_peer_access_.contains(facts_.roster[members.front()].node)) workarounds.push_back(Workaround::p2p);
  } else if (rdma_is_broken_) {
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
  append(workarounds, transports);
  const auto* next = first_where(
      workarounds, [&](Workaround each) { return !contains(trial.assumed, each) && !contains(trial.retried, each); });
  return next != nullptr ? std::optional(*next) : std::nullopt;
}

}  // namespace ddpdoctor
