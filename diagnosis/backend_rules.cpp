#include <algorithm>

#include <fmt/format.h>

#include "diagnosis/rules.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

const Strings& known_backends() {
  static const Strings names{"gloo", "nccl", "mpi", "ucc", "xccl"};
  return names;
}

// PyTorch takes one name, or a list such as "cpu:gloo,cuda:nccl", in either case.
Strings backends_named(const Launch& launch) {
  if (launch.backend == "auto") return {};
  const auto value = lower_case(launch.backend);
  if (!contains(value, ':')) return {value};
  Strings names;
  for (const auto& pair : split(value, ',')) names.push_back(pair.substr(pair.find(':') + 1));
  return names;
}

std::optional<Finding> unknown_backend(const Member& member) {
  const auto names = backends_named(member.launch);
  const auto* unknown = first_where(names, [](const std::string& name) { return !contains(known_backends(), name); });
  if (unknown == nullptr) return std::nullopt;
  Finding finding{.code = Code::backend_unavailable,
                  .summary = *unknown == "tcp" ? "The tcp back end was removed in PyTorch 1.0"
                                               : fmt::format("PyTorch has no back end named {}", shown(*unknown)),
                  .fix = {.text = "Use gloo for CPU tensors, and nccl for CUDA tensors."}};
  if (const auto meant = closest_spelling(without_strays(*unknown), known_backends())) {
    finding.summary += fmt::format(": did you mean {}?", *meant);
  }
  return finding;
}

std::optional<Finding> unusable_device(const Member& member) {
  const auto& launch = member.launch;
  const bool only_nccl = backends_named(launch) == Strings{"nccl"};
  if (only_nccl && launch.device == "cpu") {
    return Finding{.code = Code::tensor_unsupported,
                   .summary = "NCCL can't move CPU tensors",
                   .fix = {.text = "Use the gloo back end, or put the tensors on a GPU."}};
  }
  if (member.host.gpus > 0 || (!only_nccl && launch.device != "cuda")) return std::nullopt;
  Finding finding{
      .code = Code::backend_unavailable,
      .summary = fmt::format("{} an NVIDIA GPU, and none is visible", only_nccl ? "NCCL needs" : "CUDA tensors need"),
      .fix = {.text = "Use the gloo back end with CPU tensors, or run where nvidia-smi lists a GPU."}};
  if (const auto visible = launch.variables.find("CUDA_VISIBLE_DEVICES"); visible != launch.variables.end()) {
    finding.evidence.push_back(fmt::format("CUDA_VISIBLE_DEVICES is {}", shown(visible->second)));
  }
  return finding;
}

std::optional<Finding> unknown_transport(const Member& member) {
  const auto transport = value_of(member.launch.variables, "GLOO_DEVICE_TRANSPORT");
  if (is_one_of<std::string>(transport, {"", "TCP", "TCP_TLS", "UV", "IBVERBS"})) return std::nullopt;
  Finding finding{.code = Code::backend_unavailable,
                  .summary = fmt::format("GLOO_DEVICE_TRANSPORT is {}, which names no transport", shown(transport)),
                  .evidence = {"The names are in capitals; PyTorch reports \"unsupported gloo device\""},
                  .fix = {.text = "Unset it, which selects TCP."}};
  finding.fix.change(member.node, "GLOO_DEVICE_TRANSPORT", std::nullopt);
  return finding;
}

}  // namespace

bool asks_beyond_gloo(const Launch& launch) {
  const auto beyond = [](const std::string& name) { return name != "gloo" && contains(known_backends(), name); };
  return launch.device == "cuda" || std::ranges::any_of(backends_named(launch), beyond);
}

Findings backend_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& rule : {unknown_backend, unusable_device, unknown_transport}) {
    for (const auto& member : facts.roster) {
      auto found = rule(member);
      if (!found) continue;
      auto* same = first_where(findings, [&](const Finding& known) { return known.summary == found->summary; });
      if (same == nullptr) same = &findings.emplace_back(*found);
      add_unique(same->nodes, member.node);
      same->fix.env.merge(found->fix.env);
    }
  }
  for (auto& finding : findings) {
    if (finding.fix.env.empty() || !facts.exam.gloo_passed()) continue;
    finding.fix.mark_tried(gloo_proof({.ranks = total_ranks(facts.roster)}));
  }
  return findings;
}

}  // namespace ddpdoctor
