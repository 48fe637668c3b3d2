
#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

// "16 x NVIDIA H100, CUDA 12.4".
std::string gpus_text(const Roster& roster) {
  std::map<std::string, std::set<std::string_view>> by_name;
  Strings versions;
  for (const auto& member : roster) {
    for (const auto& gpu : member.host.cuda.gpus) by_name[gpu.name].insert(gpu.uuid);
    if (has_gpu(member)) add_unique(versions, cuda_version_text(member.host.cuda.version));
  }
  Strings kinds;
  for (const auto& [name, all] : by_name) kinds.push_back(fmt::format("{} x {}", all.size(), name));
  return fmt::format("{}, driver for CUDA {}", list_of(kinds, 3), list_of(versions, 3));
}

// Empty where the node has none, or the driver shows them.
std::string why_gpus_are_untested(const Member& member) {
  const auto& cuda = member.host.cuda;
  if (has_other_accelerator(member)) return fmt::format("the doctor can't test {}s", cuda.other_accelerators.front());
  if (cuda.driver == Driver::hung) return "the CUDA driver did not answer in time";
  if (cuda.driver == Driver::ready || !should_have_gpu(member)) return "";
  return cuda.driver == Driver::left_out ? "this ddpdoctor was built without NVIDIA's headers, and can't use GPUs"
                                         : fmt::format("{} has an NVIDIA GPU, but no working CUDA driver", member.node);
}

}  // namespace

StageSummary gpu_stage(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  const bool may_be_used = uses_cuda(roster) || std::ranges::all_of(roster, leaves_choice, &Member::launch);
  for (const auto& member : roster) {
    if (auto why = why_gpus_are_untested(member); !why.empty()) return {false, std::move(why), may_be_used};
  }
  if (std::ranges::none_of(roster, has_gpu)) {
    const bool has_cards =
        std::ranges::any_of(roster, [](const Member& member) { return member.host.cuda.pci_cards > 0; });
    return not_needed(has_cards ? "no NVIDIA GPU that this job can use, so no CUDA or NCCL"
                                : "no NVIDIA GPU, so no CUDA or NCCL");
  }
  if (!uses_cuda(roster) && may_be_used)
    return skipped("only some nodes have a GPU; if the job needs none, say --device cpu");
  if (!uses_cuda(roster)) return not_needed(gpus_text(roster) + ", which this job doesn't use");
  std::optional<Rate> from_host;
  std::optional<Rate> between;
  bool has_pairs = false;
  for (const auto& copies : facts.devices.copies) {
    for (const auto& copy : copies) {
      has_pairs = has_pairs || copy.from;
      if (copy.outcome == CopyOutcome::passed) keep_least(copy.from ? between : from_host, std::optional(copy.rate));
    }
  }
  if (!from_host) return skipped("no copy to a GPU was completed");
  return {true, fmt::format("{}; slowest copy from the host {}{}", gpus_text(roster), gigabytes_text(*from_host),
                            between     ? ", between GPUs " + gigabytes_text(*between)
                            : has_pairs ? ", none between GPUs"
                                        : "")};
}

}  // namespace ddpdoctor
