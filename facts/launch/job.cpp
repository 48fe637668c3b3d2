#include "facts/launch/job.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

bool asks_for_ibverbs(const Launch& launch) { return launch.sweep && launch.sweep->transport == Transport::ibverbs; }

// "undefined" is PyTorch's own word for it.
bool names_no_backend(const Launch& launch) {
  return launch.backend == "auto" || lower_case(launch.backend) == "undefined";
}

// A sweep that has a setting of Gloo's names Gloo by that.
bool is_unnamed(const Launch& launch) {
  const bool has_algorithm = launch.sweep && launch.sweep->method.algorithm != Algorithm::ring;
  return names_no_backend(launch) && !asks_for_ibverbs(launch) && !has_algorithm;
}

int first_ordinal(const Member& member, int ranks_before) {
  const auto visible = static_cast<int>(member.host.cuda.gpus.size());
  const auto& launch = member.launch;
  // A scheduler may show each process only its own GPUs.
  if (launch.launcher != Launcher::ranks || visible <= launch.local_ranks) return 0;
  if (!launch.local_rank) return ranks_before % visible;
  return std::clamp(*launch.local_rank, 0, limits::ranks_a_node) * launch.local_ranks;
}

}  // namespace

Strings backends_named(const Launch& launch) {
  if (names_no_backend(launch)) return {};
  const auto value = lower_case(launch.backend);
  if (!contains(value, ':')) return {value};
  Strings names;
  for (const auto& [device, name] : backends_by_device(launch)) add_unique(names, name);
  return names;
}

std::map<std::string, std::string> backends_by_device(const Launch& launch) {
  std::map<std::string, std::string> backends;
  for (const auto& pair : split(lower_case(launch.backend), ',')) {
    if (const auto parts = split(pair, ':'); parts.size() == 2) backends.emplace(parts[0], parts[1]);
  }
  return backends;
}

// PyTorch builds every back end of a list, whether or not a tensor ever needs it.
bool demands_nccl(const Launch& launch) {
  if (launch.device == "cpu") return false;
  return contains(backends_named(launch), "nccl") || (launch.device == "cuda" && is_unnamed(launch));
}

bool demands_gpu(const Launch& launch) {
  const auto backends = backends_by_device(launch);
  const bool is_only_for_gpus = launch.device == "auto" && backends.contains("cuda") && !backends.contains("cpu");
  return launch.device == "cuda" || demands_nccl(launch) || is_only_for_gpus;
}

bool leaves_choice(const Launch& launch) { return launch.device == "auto" && is_unnamed(launch); }

bool uses_nccl(const Roster& roster) {
  return std::ranges::any_of(roster, demands_nccl, &Member::launch) ||
         (std::ranges::all_of(roster, leaves_choice, &Member::launch) && std::ranges::any_of(roster, has_gpu) &&
          std::ranges::all_of(roster, [](const Member& each) { return has_gpu(each) || each.host.cuda.lacks_gpus(); }));
}

bool uses_cuda(const Roster& roster) {
  return uses_nccl(roster) || std::ranges::any_of(roster, demands_gpu, &Member::launch);
}

bool tests_gloo(const Roster& roster) { return !roster.front().launch.sweep || !uses_nccl(roster); }

bool uses_gloo_over_rdma(const Roster& roster) {
  return std::ranges::any_of(roster, [](const Member& member) {
    return asks_for_ibverbs(member.launch) || value_of(member.launch.variables, "GLOO_DEVICE_TRANSPORT") == "IBVERBS";
  });
}

bool spans_nodes(const Roster& roster) {
  const auto is_elsewhere = [&](const Member& member) { return member.node != roster.front().node; };
  return std::ranges::any_of(roster, is_elsewhere) || !has_quorum(roster);
}

std::vector<Positions> members_by_node(const Roster& roster) {
  std::vector<Positions> nodes;
  std::map<std::string_view, std::size_t> numbers;
  for (Position i = 0; i < roster.size(); ++i) {
    const auto [entry, is_new] = numbers.try_emplace(roster[i].node, nodes.size());
    if (is_new) nodes.emplace_back();
    nodes[entry->second].push_back(i);
  }
  return nodes;
}

int ranks_of(const Roster& roster, const Positions& members) {
  int ranks = 0;
  for (const auto i : members) ranks += roster[i].launch.local_ranks;
  return ranks;
}

std::vector<std::vector<int>> gpus_to_test(const Roster& roster) {
  const auto ordinals = gpu_ordinals(roster);
  std::vector<std::vector<int>> tested(roster.size());
  for (const auto& members : members_by_node(roster)) {
    std::set<std::string> wanted;
    for (const auto i : members) {
      const auto& gpus = roster[i].host.cuda.gpus;
      for (const int ordinal : ordinals[i]) {
        if (std::cmp_less(ordinal, gpus.size())) wanted.insert(gpus[static_cast<std::size_t>(ordinal)].uuid);
      }
    }
    for (const auto i : members) {
      const auto& gpus = roster[i].host.cuda.gpus;
      for (std::size_t ordinal = 0; ordinal < gpus.size(); ++ordinal) {
        if (wanted.erase(gpus[ordinal].uuid) > 0) tested[i].push_back(static_cast<int>(ordinal));
      }
    }
  }
  return tested;
}

std::vector<std::vector<int>> gpu_ordinals(const Roster& roster) {
  std::vector<std::vector<int>> ordinals(roster.size());
  for (const auto& members : members_by_node(roster)) {
    int ranks_before = 0;
    for (const auto i : members) {
      ordinals[i].resize(static_cast<std::size_t>(roster[i].launch.local_ranks));
      std::iota(ordinals[i].begin(), ordinals[i].end(), first_ordinal(roster[i], ranks_before));
      ranks_before += roster[i].launch.local_ranks;
    }
  }
  return ordinals;
}

}  // namespace ddpdoctor
