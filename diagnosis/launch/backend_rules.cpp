

#include "diagnosis/launch/rules.h"

namespace ddpdoctor {
namespace {

// Why PyTorch would reject a list of back ends; empty where it wouldn't, or where there is no list.
std::string flaw_in_list(const std::string& backend) {
  if (backend.find_first_of(":,") == std::string::npos) return "";
  const auto devices = words(
      "cpu cuda xpu hpu mps xla mtia hip ipu ve fpga maia lazy vulkan meta privateuseone mkldnn "
      "opengl opencl ideep");
  Strings seen;
  for (const auto& pair : split(lower_case(backend), ',')) {
    const auto parts = split(pair, ':');
    if (parts.size() != 2) return shown(pair) + " is not a pair of a device and a back end";
    if (!contains(devices, parts[0])) return shown(parts[0]) + " is not a type of device";
    if (contains(seen, parts[0])) return parts[0] + " is named twice";
    seen.push_back(parts[0]);
  }
  return "";
}

std::optional<Finding> unknown_backend(const Member& member) {
  if (const auto flaw = flaw_in_list(member.launch.backend); !flaw.empty()) {
    return Finding{.code = Code::backend_unavailable,
                   .summary = fmt::format("PyTorch rejects the back ends {}: {}", shown(member.launch.backend), flaw),
                   .fix = {.text = "Give one name, or pairs with no spaces, as in cpu:gloo,cuda:nccl."},
                   .symptom = ""};
  }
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
  if (unknown_backend(member)) return std::nullopt;
  const auto backends = backends_by_device(launch);
  const bool has_only_others = !backends.empty() && !backends.contains("cpu") && !backends.contains("cuda");
  if (has_only_others && launch.device == "auto") {
    return not_tested(
        fmt::format("The back ends {} are only for devices that ddpdoctor can't test", shown(launch.backend)),
        "To test only the network, give --backend gloo.");
  }
  const bool is_nccl_for_cpus_only = value_of(backends, "cpu") == "nccl" && !backends.contains("cuda");
  const std::string device =
      demands_gpu(launch) && !(is_nccl_for_cpus_only && launch.device == "auto") ? "cuda" : "cpu";
  const auto backend = backends.empty() ? lower_case(launch.backend) : value_of(backends, device);
  if (backend.empty()) {
    return Finding{.code = Code::tensor_unsupported,
                   .summary = fmt::format("{} names no back end for {} tensors", shown(launch.backend), device),
                   .fix = {.text = "Name one for each type of device, as in cpu:gloo,cuda:nccl."}};
  }
  if (backend != "nccl" || device != "cpu") return std::nullopt;
  return Finding{.code = Code::tensor_unsupported,
                 .summary = "NCCL can't move CPU tensors",
                 .fix = {.text = "Use the gloo back end, or put the tensors on a GPU."}};
}

// Where the tensors are on GPUs, the rules for those say so.
std::optional<Finding> idle_nccl_without_gpu(const Member& member) {
  const auto backends = backends_by_device(member.launch);
  if (member.launch.device != "cpu" || has_gpu(member) || value_of(backends, "cpu") == "nccl" || backends.empty() ||
      !contains(backends_named(member.launch), "nccl")) {
    return std::nullopt;
  }
  return Finding{
      .code = Code::backend_unavailable,
      .summary = "PyTorch initializes every back end that is listed, and NCCL can't be initialized without a GPU",
      .fix = {.text = "List only gloo."}};
}

std::optional<Finding> unknown_transport(const Member& member) {
  const auto& variables = member.launch.variables;
  const auto transport = value_of(variables, "GLOO_DEVICE_TRANSPORT");
  // LINUX is PyTorch's own name for the default. UV is built only for other systems.
  if (!variables.contains("GLOO_DEVICE_TRANSPORT") || contains(words("TCP LINUX TCP_TLS IBVERBS"), transport))
    return std::nullopt;
  Finding finding{
      .code = Code::backend_unavailable,
      .summary = fmt::format("GLOO_DEVICE_TRANSPORT is {}, which names no transport on Linux", shown(transport)),
      .evidence = {"Transport names must be in capitals; PyTorch reports \"unsupported gloo device\""},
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

Findings backend_findings(const ClusterFacts& facts) {
  Findings findings;
  for (const auto& rule : {unknown_backend, unusable_device, idle_nccl_without_gpu, unknown_transport}) {
    add_for_each_member(findings, facts.roster, [&](Position i) { return rule(facts.roster[i]); });
  }
  // Otherwise the support stage says so.
  if (const auto name = untested_backend(facts.roster); !name.empty() && !facts.roster.front().launch.tests_support())
    findings.push_back(not_tested("The doctor can't test " + name, "To test the hosts, give --backend gloo or nccl."));
  for (auto& finding : findings) {
    if (finding.fix.env.empty() || !facts.exam.gloo_passed()) continue;
    finding.fix.mark_tried(gloo_proof({.ranks = total_ranks(facts.roster)}));
  }
  return findings;
}

}  // namespace ddpdoctor
