#include "predict/workarounds.h"

#include <algorithm>

#include "facts/launch/job.h"
#include "facts/limits.h"
#include "predict/nccl_rails.h"
#include "predict/node_rails.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

bool is_rdma_only_for_gloo(const Roster& roster) { return uses_gloo_over_rdma(roster) && !uses_nccl(roster); }

// Gloo takes the ports that NCCL would, but NCCL's switches are not Gloo's.
NcclView as_it_applies(NcclView view, bool is_for_gloo) {
  for (const auto* name : {"NCCL_IB_DISABLE", "NCCL_NET"}) {
    if (is_for_gloo) view.settings.values.erase(name);
  }
  return view;
}

// The rails once the GID is chosen as recent versions choose it, and the setting that brings that about.
std::pair<std::vector<Rail>, Changes> with_automatic_gid(const RdmaView& rdma, const NcclView& view) {
  const NcclVersion version{view.job_version};
  const auto current = choose_rails(rdma, view.settings, version);
  const auto* roce =
      first_where(current, [&](const Rail& rail) { return rdma.ports[rail.port].link == LinkLayer::ethernet; });
  if (roce == nullptr) return {current, {}};
  // The table can be reordered when an address changes, so a version that can choose is left to.
  const auto index =
      std::to_string(version.is_at_least(21) ? -1 : automatic_gid_index(rdma.ports[roce->port], view.settings));
  auto settings = view.settings;
  settings.values["NCCL_IB_GID_INDEX"] = {index};
  const auto rails = choose_rails(rdma, settings, version);
  return {rails, rails == current ? Changes{} : Changes{{"NCCL_IB_GID_INDEX", index}}};
}

// Of each member's candidates, those near its node's GPUs. Gloo doesn't look at those.
std::vector<Rails> near_the_gpus(const Roster& roster, std::vector<Rails> rails) {
  if (is_rdma_only_for_gloo(roster) || std::ranges::all_of(rails, &Rails::empty)) return rails;
  const auto ordinals = uses_cuda(roster) ? gpu_ordinals(roster) : std::vector<std::vector<int>>{};
  for (const auto& members : members_by_node(roster)) {
    const auto cards = cards_in_use(roster, members, ordinals);
    for (const auto i : members) rails[i] = nearest_to(cards, roster[i].host.rdma, rails[i]);
  }
  return rails;
}

}  // namespace

Changes changes_for(const ClusterFacts& facts, Workaround workaround, Position member) {
  switch (workaround) {
    case Workaround::interfaces:
      return facts.exam.nccl_remedy ? facts.exam.nccl_remedy->changes[member] : Changes{};
    case Workaround::gid:
      return with_automatic_gid(facts.roster[member].host.rdma, as_it_applies(facts.exam.nccl[member], true)).second;
    case Workaround::p2p:
      return {{"NCCL_P2P_DISABLE", "1"}};
    case Workaround::shm:
      return {{"NCCL_SHM_DISABLE", "1"}};
    case Workaround::pcie_p2p:
      return {{"NCCL_P2P_LEVEL", "NVL"}};
    case Workaround::nvls:
      return {{"NCCL_NVLS_ENABLE", "0"}};
    case Workaround::gpudirect:
      return {{"NCCL_NET_GDR_LEVEL", "LOC"}};
    case Workaround::ib:
      break;
  }
  // A plugin doesn't heed NCCL_IB_DISABLE.
  if (NcclVersion{facts.exam.nccl[member].version}.is_at_least(10)) return {{"NCCL_NET", "Socket"}};
  return {{"NCCL_IB_DISABLE", "1"}};
}

bool was_seen_in_use(Workaround workaround, const GroupRun& run) {
  const auto has = [&](std::string_view prefix) {
    return std::ranges::any_of(run.transports, [&](const std::string& name) { return name.starts_with(prefix); });
  };
  return (workaround == Workaround::p2p && has("P2P")) || (workaround == Workaround::shm && has("SHM")) ||
         (workaround == Workaround::ib && std::ranges::any_of(run.transports, is_over_verbs)) ||
         (workaround == Workaround::gpudirect && run.has_gpudirect()) ||
         (workaround == Workaround::nvls && (run.has_nvls(Nvls::available) || run.has_nvls(Nvls::unbound)));
}

Changes changes_in_force(const ClusterFacts& facts, const NcclTrial& trial, Position member) {
  auto workarounds = trial.workarounds();
  for (const auto& local : facts.devices.nccl_nodes) {
    if (contains(local.members, member)) append(workarounds, local.workarounds());
  }
  Changes changes;
  for (const auto workaround : workarounds) changes.merge(changes_for(facts, workaround, member));
  return changes;
}

const NcclTrial* whole_nccl_trial(const ClusterFacts& facts) {
  const auto& devices = facts.devices;
  if (devices.nccl_group) return &*devices.nccl_group;
  return first_where(devices.nccl_nodes,
                     [&](const NcclTrial& trial) { return trial.members.size() == facts.roster.size(); });
}

std::vector<std::vector<Rail>> chosen_rails(const Roster& roster, const std::vector<NcclView>& views) {
  std::vector<std::vector<Rail>> rails(roster.size());
  const bool is_for_gloo = is_rdma_only_for_gloo(roster);
  for (Position i = 0; i < views.size(); ++i) {
    rails[i] = choose_rails(roster[i].host.rdma, as_it_applies(views[i], is_for_gloo).settings, {views[i].job_version});
  }
  return near_the_gpus(roster, std::move(rails));
}

std::vector<std::vector<Rail>> logged_rails(const ClusterFacts& facts) {
  const auto& trial = facts.devices.nccl_group;
  if (!trial || !trial->has_passed_as_it_is()) return {};
  auto devices = devices_in_use(facts.roster, trial->outcome().routes);
  std::vector<Rails> rails;
  std::set<std::string_view> nodes_with_some;
  for (Position i = 0; i < facts.roster.size(); ++i) {
    const auto& [node, rdma] = std::tie(facts.roster[i].node, facts.roster[i].host.rdma);
    const auto view = as_it_applies(facts.exam.nccl[i], true);
    rails.push_back(those(choose_rails(rdma, view.settings, {view.job_version}),
                          [&, &used = devices[node], &ports = rdma.ports](const Rail& rail) {
                            return used.contains(ports[rail.port].device);
                          }));
    if (!rails.back().empty()) nodes_with_some.insert(node);
  }
  return nodes_with_some.size() == node_names(facts.roster).size() ? rails : std::vector<Rails>{};
}

std::vector<std::vector<Rail>> rails_in_use(const ClusterFacts& facts) {
  const auto logged = logged_rails(facts);
  return logged.empty() ? chosen_rails(facts.roster, facts.exam.nccl) : logged;
}

std::vector<std::vector<Rail>> rails_with_automatic_gids(const Roster& roster, const std::vector<NcclView>& views) {
  std::vector<std::vector<Rail>> rails(roster.size());
  const bool is_for_gloo = is_rdma_only_for_gloo(roster);
  for (Position i = 0; i < views.size(); ++i)
    rails[i] = with_automatic_gid(roster[i].host.rdma, as_it_applies(views[i], is_for_gloo)).first;
  return near_the_gpus(roster, std::move(rails));
}

AddressPlan gloo_plan(const std::vector<Profile>& profiles) {
  AddressPlan plan;
  for (const auto& profile : profiles) plan.push_back(profile.gloo.devices);
  return plan;
}

AddressPlan nccl_plan(const Roster& roster, const std::vector<NcclView>& views) {
  const auto rails = chosen_rails(roster, views);
  const bool data_uses_sockets = spans_nodes(roster) && std::ranges::any_of(rails, &std::vector<Rail>::empty);
  AddressPlan plan;
  for (const auto& view : views) {
    auto& devices = plan.emplace_back();
    if (!view.bootstrap()) continue;
    devices.push_back(*view.bootstrap());
    // Where the library contradicts the prediction, the rest of the prediction is worthless.
    if (!data_uses_sockets || view.bootstrap() != view.predicted) continue;
    for (const auto& device : view.sockets) {
      if (devices.size() < limits::meshes) add_unique(devices, device);
    }
  }
  return plan;
}

}  // namespace ddpdoctor
