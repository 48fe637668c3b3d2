#include "predict/paths.h"

#include <algorithm>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

struct MeshEnd {
  Position member;
  IpAddress address;
  int ranks;
};

std::vector<MeshEnd> ends_of_mesh(const Roster& roster, const AddressPlan& plan, std::size_t mesh) {
  std::vector<MeshEnd> ends;
  std::map<std::pair<std::string_view, IpAddress>, std::size_t> known;
  for (Position i = 0; i < plan.size(); ++i) {
    if (mesh >= plan[i].size()) continue;
    const auto& address = plan[i][mesh].address;
    const auto [entry, is_new] = known.try_emplace({roster.at(i).node, address}, ends.size());
    if (is_new) ends.push_back({i, address, 0});
    ends[entry->second].ranks += roster[i].launch.local_ranks;
  }
  // Gloo dials from the greater address, so a sample must give each node a partner above it and one below.
  if (ends.size() > limits::fully_tested) std::ranges::stable_sort(ends, {}, &MeshEnd::address);
  return ends;
}

std::vector<Path> nccl_paths(const Roster& roster, const AddressPlan& plan) {
  std::vector<Path> paths;
  const auto sources = ends_of_mesh(roster, plan, 0);
  for (std::size_t mesh = 0; mesh < limits::meshes; ++mesh) {
    const auto targets = ends_of_mesh(roster, plan, mesh);
    for (const auto distance : partner_distances(targets.size())) {
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const auto& from = sources[i];
        const auto& to = targets[(i + distance) % targets.size()];
        // A spare link-local address is of no use to another node, whatever a test would show.
        const bool is_moot =
            mesh > 0 && (to.address.is_link_local() || roster[from.member].node == roster[to.member].node);
        if (is_moot) continue;
        paths.push_back(
            {from.member, to.member, from.address, to.address, mesh == 0 ? PathUse::nccl : PathUse::nccl_spare});
      }
    }
  }
  return paths;
}

}  // namespace

std::vector<Path> paths_of(const Roster& roster, const AddressPlan& plan, Backend backend) {
  if (backend == Backend::nccl) return nccl_paths(roster, plan);
  std::vector<Path> paths;
  for (std::size_t mesh = 0;; ++mesh) {
    const auto ends = ends_of_mesh(roster, plan, mesh);
    if (ends.empty()) break;
    // By distance rather than by target, so that all nodes don't start on the same one.
    for (const auto distance : partner_distances(ends.size())) {
      for (std::size_t i = 0; i < ends.size(); ++i) {
        const auto& from = ends[i];
        const auto& to = ends[(i + distance) % ends.size()];
        if (from.address.ipv6 != to.address.ipv6 || (distance == 0 && from.ranks == 1)) continue;
        paths.push_back({from.member, to.member, from.address, to.address});
      }
    }
  }
  return paths;
}

bool is_sampled(const Roster& roster, const AddressPlan& plan) {
  return ends_of_mesh(roster, plan, 0).size() > limits::fully_tested;
}

bool leads_home(const Roster& roster, const Path& path) {
  const auto& from = roster.at(path.from);
  const auto& to = roster.at(path.to);
  const bool share_a_stack = !from.host.network_stack.empty() && from.host.network_stack == to.host.network_stack;
  return from.node != to.node && !share_a_stack && !path.to_address.is_link_local() &&
         from.host.is_local(path.to_address);
}

bool is_misrouted(const Roster& roster, const Path& path, const std::string& leaves_by) {
  const auto& host = roster.at(path.from).host;
  const Interface* chosen = host.interface_with(path.from_address);
  if (chosen == nullptr || path.use == PathUse::nccl_spare || !path.from_address.is_routable() ||
      !path.to_address.is_routable() || host.is_local(path.to_address))
    return false;
  // Routed hosts keep their address on lo or a dummy, which has no speed and no neighbours.
  return !leaves_by.empty() && leaves_by != chosen->device() && (chosen->speed || chosen->is_on_link(path.to_address));
}

bool is_too_slow(const Survey& survey) {
  return std::ranges::any_of(survey.faults,
                             [](const PathFault& f) { return f.result.outcome == PathOutcome::too_slow; });
}

bool job_can_connect(const Survey& survey) {
  const auto like_the_first = [&](const std::vector<NetDevice>& devices) {
    const auto family = [](const NetDevice& device) { return device.address.ipv6; };
    return !devices.empty() &&
           (survey.backend == Backend::nccl || std::ranges::equal(devices, survey.plan.front(), {}, family, family));
  };
  return std::ranges::all_of(survey.plan, like_the_first) &&
         std::ranges::none_of(survey.faults, &PathFault::breaks_the_job);
}

}  // namespace ddpdoctor
