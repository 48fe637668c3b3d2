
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

std::string copies_text(const ClusterFacts& facts) {
  std::array<std::optional<std::pair<Rate, Position>>, 2> slowest;  // from the host, and between GPUs
  bool has_pairs = false;
  for (Position i = 0; i < facts.devices.copies.size(); ++i) {
    for (const auto& copy : facts.devices.copies[i]) {
      has_pairs = has_pairs || copy.from;
      if (copy.outcome == CopyOutcome::passed)
        keep_least(slowest.at(copy.from ? 1 : 0), std::optional(std::pair(copy.rate, i)));
    }
  }
  const auto text_of = [&, has_several = spans_nodes(facts.roster)](const std::pair<Rate, Position>& copy) {
    return gigabytes_text(copy.first) + (has_several ? " (" + facts.roster[copy.second].node + ")" : "");
  };
  const auto& [from_host, between] = slowest;
  if (!from_host) return "";
  return fmt::format("slowest copy from the host {}{}", text_of(*from_host),
                     between     ? ", between GPUs " + text_of(*between)
                     : has_pairs ? ", none between GPUs"
                                 : "");
}

std::string health_text(const ClusterFacts& facts) {
  if (facts.devices.health.empty()) return "";
  if (const auto why = why_health_is_unknown(facts); !why.empty()) return "; health unknown: " + why;
  const auto unread = health_not_read(facts);
  return unread.empty() ? "; health read" : "; health read, but unknown: " + list_of(unread, unread.size());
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
    return skipped("only some nodes have a GPU; if the job needs none, pass --device cpu");
  if (!uses_cuda(roster)) return not_needed(gpus_text(roster) + ", which this job doesn't use");
  const auto copies = copies_text(facts);
  if (copies.empty())
    return skipped(nodes_left_alone(facts).empty() ? "no copy to a GPU was completed"
                                                   : "other processes have the GPUs");
  return {true, fmt::format("{}; {}{}", gpus_text(roster), copies, health_text(facts))};
}

}  // namespace ddpdoctor
