#include "predict/workarounds.h"

#include <algorithm>

#include "facts/launch/job.h"
#include "facts/limits.h"
#include "predict/nccl_rails.h"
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
    case Workaround::ib:
      break;
  }
  Changes changes{{"NCCL_IB_DISABLE", "1"}};
  if (facts.exam.nccl[member].settings.has("NCCL_NET")) changes["NCCL_NET"] = "Socket";
  return changes;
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
  return rails;
}

std::vector<std::vector<Rail>> rails_with_automatic_gids(const Roster& roster, const std::vector<NcclView>& views) {
  std::vector<std::vector<Rail>> rails(roster.size());
  const bool is_for_gloo = is_rdma_only_for_gloo(roster);
  for (Position i = 0; i < views.size(); ++i)
    rails[i] = with_automatic_gid(roster[i].host.rdma, as_it_applies(views[i], is_for_gloo)).first;
  return rails;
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
