#include <utility>

#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

// NCCL's buffers and the libraries' kernels take about this much, before any model.
constexpr Bytes least_free = 512 << 20;

std::string gpu_text(const Member& member, int ordinal) {
  const auto& gpus = member.host.cuda.gpus;
  const bool is_listed = ordinal >= 0 && std::cmp_less(ordinal, gpus.size());
  return fmt::format("GPU {}{}", ordinal,
                     is_listed ? fmt::format(" ({})", gpus[static_cast<std::size_t>(ordinal)].bus_id) : "");
}

Finding out_of_memory(Severity severity, std::string evidence) {
  return {.code = Code::gpu_out_of_memory,
          .severity = severity,
          .summary = severity == Severity::error ? "A GPU has too little free memory to start on"
                                                 : "Over half of a GPU's memory is already in use",
          .evidence = {std::move(evidence)},
          .fix = {.text = "See with nvidia-smi who holds it: it is often what is left of an earlier job."}};
}

std::optional<Finding> judge_memory(const Member& member, const GpuCopy& copy) {
  const auto& gpus = member.host.cuda.gpus;
  if (copy.from || copy.to < 0 || std::cmp_greater_equal(copy.to, gpus.size())) return std::nullopt;
  const auto total = gpus[static_cast<std::size_t>(copy.to)].memory;
  // On a small GPU, the doctor's own context and a desktop can take half.
  const bool is_busy = copy.free_memory < total / 2 && total - copy.free_memory > 4 * least_free;
  if (copy.free_memory >= least_free && !is_busy) return std::nullopt;
  return out_of_memory(copy.free_memory < least_free ? Severity::error : Severity::warning,
                       fmt::format("{}: {} has {} free of {}", member.node, gpu_text(member, copy.to),
                                   bytes_text(copy.free_memory), bytes_text(total)));
}

std::optional<Finding> judge(const Member& member, const GpuCopy& copy) {
  if (!copy.is_faulty()) return judge_memory(member, copy);
  const auto evidence =
      fmt::format("{}: from {} to {}: {}", member.node, copy.from ? gpu_text(member, *copy.from) : "the host",
                  gpu_text(member, copy.to), copy.error);
  const auto* fault = copy.outcome == CopyOutcome::wrong  ? "arrives changed"
                      : copy.outcome == CopyOutcome::hung ? "hangs"
                                                          : "fails";
  if (copy.error_code == cuda_code::out_of_memory) return out_of_memory(Severity::error, evidence);
  if (copy.error_code == cuda_code::device_unavailable) {
    return Finding{.code = Code::gpu_assignment,
                   .summary = "A GPU admits no further process, as in exclusive or prohibited compute mode",
                   .evidence = {evidence},
                   .fix = {.text = "See with nvidia-smi who holds it, and its compute mode."}};
  }
  if (copy.from) {
    return Finding{.code = Code::gpu_peer_access,
                   .summary = fmt::format("A direct copy between two GPUs {}, although the driver offers it", fault),
                   .evidence = {evidence},
                   .fix = {.text = std::string(peer_access_advice)}};
  }
  return Finding{.code = Code::gpu_hardware,
                 .summary = fmt::format("A copy from the host to a GPU {}", fault),
                 .evidence = {evidence},
                 .fix = {.text = "Keep jobs off that node. Ask the administrator to look in dmesg for lines with Xid, "
                                 "and to reset or replace the GPU."}};
}

}  // namespace

Findings gpu_copy_findings(const ClusterFacts& facts) {
  Findings findings;
  for (Position i = 0; i < facts.devices.copies.size(); ++i) {
    for (const auto& copy : facts.devices.copies[i]) {
      auto found = judge(facts.roster[i], copy);
      if (!found) continue;
      found->nodes = {facts.roster[i].node};
      add_or_join(findings, std::move(*found));
    }
  }
  return findings;
}

}  // namespace ddpdoctor
