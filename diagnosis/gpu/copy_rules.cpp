#include "diagnosis/gpu/actions.h"
#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

// NCCL's buffers and the libraries' kernels take about this much, before any model.
constexpr Bytes least_free = 512 << 20;

Finding out_of_memory(Severity severity, std::string evidence) {
  return {
      .code = Code::gpu_out_of_memory,
      .severity = severity,
      .summary = severity == Severity::error ? "A GPU has too little free memory to start on"
                                             : "Over half of a GPU's memory is already in use",
      .evidence = {std::move(evidence)},
      .fix = {.text =
                  "Run nvidia-smi to see which process holds the memory. It is often left over from an earlier job."}};
}

std::optional<Finding> judge_memory(const ClusterFacts& facts, Position member, const GpuCopy& copy) {
  const auto* gpu = facts.roster[member].host.cuda.gpu_at(copy.to);
  // Where the memory is the host's, the page cache counts as used.
  if (copy.from || gpu == nullptr || gpu->is_integrated) return std::nullopt;
  const auto* health = health_of(facts, member, copy.to);
  if (gpu->is_coherent && health != nullptr && health->holders && !health->is_held()) return std::nullopt;
  // On a small GPU, the doctor's own context and a desktop can take half.
  const bool is_busy = copy.free_memory < gpu->memory / 2 && gpu->memory - copy.free_memory > 4 * least_free;
  if (copy.free_memory >= least_free && !is_busy) return std::nullopt;
  return out_of_memory(
      copy.free_memory < least_free ? Severity::error : Severity::warning,
      fmt::format("{}: {} has {} free of {}", facts.roster[member].node, gpu_text(facts, member, copy.to),
                  bytes_text(copy.free_memory), bytes_text(gpu->memory)));
}

bool has_nvswitch(const ClusterFacts& facts, Position member, int ordinal) {
  const auto* health = health_of(facts, member, ordinal);
  return health != nullptr && health->nvlinks.lead_to_a_switch;
}

// CUDA offers more pairs than NCCL takes, which goes through the CPU only where it is told to.
Finding between_peers(const ClusterFacts& facts, Position member, const GpuCopy& copy, std::string_view fault) {
  Finding finding{
      .code = Code::gpu_peer_access,
      .summary = fmt::format("A direct copy between two GPUs {}, although the driver reports peer access", fault),
      .fix = {.text = peer_access_advice(facts, member)}};
  const auto* trial =
      first_where(facts.devices.nccl_nodes, [&](const NcclTrial& each) { return contains(each.members, member); });
  if (trial == nullptr || !trial->has_passed_as_it_is() || has_nvswitch(facts, member, copy.to)) return finding;
  finding.severity = facts.exam.nccl[member].settings.has("NCCL_P2P_LEVEL") ? Severity::info : Severity::warning;
  finding.summary += ". NCCL passes, but a script that moves tensors between those two GPUs would hit this fault";
  return finding;
}

// Before the first copy, little points to the hardware.
std::optional<Finding> before_copying(const GpuCopy& copy) {
  if (copy.step == CopyStep::copying ||
      is_one_of(copy.error_code, {cuda_code::uncorrectable_ecc, cuda_code::uncorrectable_nvlink}))
    return std::nullopt;
  if (copy.outcome == CopyOutcome::hung) {
    return not_tested("A GPU did not start in time: it hangs, or is slow to start",
                      "Raise --timeout. If it then passes, ask the administrator for persistence mode "
                      "(nvidia-persistenced). If not, look for Xid lines in dmesg.");
  }
  if (copy.step == CopyStep::pinning) {
    return Finding{.code = Code::host_out_of_memory,
                   .summary = "CUDA can't pin 32 MiB of the host's memory",
                   .fix = {.text = "Check the node's free memory and the job's memory limits."},
                   .symptom = ""};
  }
  return Finding{
      .code = Code::gpu_driver,
      .summary = "CUDA lists a GPU, but can't open it",
      .fix = {
          .text =
              "Read CUDA's error message. Check MPS and any virtual GPU's licence, and look for Xid lines in dmesg."}};
}

Finding cause_of_failure(const ClusterFacts& facts, Position member, const GpuCopy& copy) {
  const auto* fault = copy.outcome == CopyOutcome::wrong  ? "arrives changed"
                      : copy.outcome == CopyOutcome::hung ? "hangs"
                                                          : "fails";
  if (copy.error_code == cuda_code::out_of_memory && copy.step != CopyStep::pinning)
    return out_of_memory(Severity::error, "");
  if (copy.error_code == cuda_code::device_unavailable) {
    return {.code = Code::gpu_assignment,
            .summary = "A GPU accepts no more processes, as in exclusive or prohibited compute mode",
            .fix = {.text = "Run nvidia-smi to see which process holds the GPU, and its compute mode."}};
  }
  if (auto early = before_copying(copy)) return std::move(*early);
  if (copy.from) return between_peers(facts, member, copy, fault);
  return {.code = Code::gpu_hardware,
          .summary = fmt::format("A copy from the host to a GPU {}", fault),
          .fix = {.text = std::string(advice_for(Action::reset))}};
}

}  // namespace

std::optional<Finding> faulty_copy(const ClusterFacts& facts, Position member, const GpuCopy& copy) {
  if (!copy.is_faulty()) return std::nullopt;
  const auto& node = facts.roster[member].node;
  auto finding = cause_of_failure(facts, member, copy);
  finding.nodes = {node};
  finding.evidence = {fmt::format("{}: from {} to {}: {}", node,
                                  copy.from ? gpu_text(facts, member, *copy.from) : "the host",
                                  gpu_text(facts, member, copy.to), copy.error)};
  return finding;
}

Findings gpu_copy_findings(const ClusterFacts& facts) {
  Findings findings;
  for (Position i = 0; i < facts.devices.copies.size(); ++i) {
    for (const auto& copy : facts.devices.copies[i]) {
      auto found = copy.is_faulty() ? faulty_copy(facts, i, copy) : judge_memory(facts, i, copy);
      if (!found) continue;
      found->nodes = {facts.roster[i].node};
      add_or_join(findings, std::move(*found));
    }
  }
  return findings;
}

// A virtual machine needs both.
std::string what_hinders_peers(const Member& member) {
  const auto& cuda = member.host.cuda;
  const auto any = [&](bool PciPlace::* is_so) {
    return !cuda.is_in_vm && std::ranges::any_of(cuda.cards, [&](const PciCard& card) { return card.place.*is_so; });
  };
  if (any(&PciPlace::is_redirected))
    return "ACS on a PCIe switch there sends this traffic through the CPU: ask the administrator to switch it off.";
  if (any(&PciPlace::is_translated))
    return "The IOMMU there translates the GPUs' addresses: ask the administrator to boot with iommu=pt.";
  return "";
}

std::string peer_access_advice(const ClusterFacts& facts, Position member) {
  const auto& cuda = facts.roster[member].host.cuda;
  for (int ordinal = 0; cuda.gpu_at(ordinal) != nullptr; ++ordinal) {
    if (has_nvswitch(facts, member, ordinal))
      return "These GPUs are joined by NVSwitches: have them reset and nvidia-fabricmanager restarted, or reboot the "
             "node.";
  }
  if (cuda.is_in_vm) return "Ask the virtual machine's provider whether its GPUs are set up for peer access.";
  const auto cause = what_hinders_peers(facts.roster[member]);
  return !cause.empty() ? cause
                        : "Ask the administrator to switch off ACS on the PCIe switches, and to switch the IOMMU off "
                          "or to pass-through mode.";
}

}  // namespace ddpdoctor
