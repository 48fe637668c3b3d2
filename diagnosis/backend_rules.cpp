#include <algorithm>

#include <fmt/format.h>

#include "diagnosis/merge.h"
#include "diagnosis/rules.h"
#include "facts/job.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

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
  if (backends_named(member.launch) != Strings{"nccl"} || member.launch.device != "cpu") return std::nullopt;
  return Finding{.code = Code::tensor_unsupported,
                 .summary = "NCCL can't move CPU tensors",
                 .fix = {.text = "Use the gloo back end, or put the tensors on a GPU."}};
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

const Strings& known_backends() {
  static const Strings names{"gloo", "nccl", "mpi", "ucc", "xccl"};
  return names;
}

std::string untested_backend(const Roster& roster) {
  for (const auto& member : roster) {
    for (const auto& name : backends_named(member.launch)) {
      if (name != "gloo" && name != "nccl" && contains(known_backends(), name)) return name;
    }
  }
  return "";
}

Findings backend_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& rule : {unknown_backend, unusable_device, unknown_transport}) {
    gather_each(findings, facts.roster, [&](Position i) { return rule(facts.roster[i]); });
  }
  for (auto& finding : findings) {
    if (finding.fix.env.empty() || !facts.exam.gloo_passed()) continue;
    finding.fix.mark_tried(gloo_proof({.ranks = total_ranks(facts.roster)}));
  }
  return findings;
}

}  // namespace ddpdoctor
