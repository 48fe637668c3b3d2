
#include <utility>

#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view dead_gpu_advice =
    "Keep jobs off that node, and have it rebooted. If the GPU is still missing, look for NVRM or Xid lines in dmesg, "
    "and have it reseated or else replaced. To continue with the GPUs that are left, name them in "
    "CUDA_VISIBLE_DEVICES.";

std::size_t gpus_fitted(const GpuView& cuda) { return std::max(cuda.compute_cards().size(), cuda.gpus.size()); }

Strings evidence_of_missing(const std::string& node, const GpuView& cuda, const Strings& started) {
  Strings evidence{fmt::format("{}: CUDA shows {}; the PCI bus has {}, and /dev has {} that this job may open", node,
                               count_of(started.size(), "GPU"), cuda.compute_cards().size(), cuda.open_files())};
  Strings unlisted;
  for (const auto& card : cuda.compute_cards()) {
    if (!contains(started, card.bus_id)) unlisted.push_back(card.bus_id);
  }
  // Among GPUs that are hidden on purpose, the dead one can't be told.
  if (!started.empty() && std::cmp_equal(unlisted.size() + started.size(), cuda.due()))
    evidence.push_back(fmt::format("{} lacks {}", node, list_of(unlisted, 8)));
  return evidence;
}

}  // namespace

bool has_other_accelerator(const Member& member) {
  return !member.host.cuda.other_accelerators.empty() && !has_gpu(member) && !should_have_gpu(member);
}

Finding untestable_accelerator(const Member& member) {
  const auto& kinds = member.host.cuda.other_accelerators;
  auto finding =
      not_tested(fmt::format("The job would use {}s, and the doctor can test only NVIDIA's GPUs", kinds.front()),
                 "Test them and their back end with the vendor's tools. If the job uses only CPUs, pass --device cpu.");
  const auto count = static_cast<std::size_t>(std::ranges::count(kinds, kinds.front()));
  finding.evidence = {fmt::format("{} has {}", member.node, count_of(count, kinds.front()))};
  return finding;
}

bool should_have_gpu(const Member& member) {
  const auto mask = member.launch.variables.find("CUDA_VISIBLE_DEVICES");
  const bool hides_all = mask != member.launch.variables.end() && mask_entries(mask->second).empty();
  return !hides_all && member.host.cuda.due() > 0;
}

std::optional<Finding> missing_gpus(const Member& member, const HealthView& health) {
  const auto& cuda = member.host.cuda;
  if (!cuda.started || !cuda.lacks_gpus()) return std::nullopt;
  const auto& started = *cuda.started;
  const auto cards = cuda.compute_cards();
  const auto driven = static_cast<std::size_t>(std::ranges::count(cards, "nvidia", &PciCard::module));
  // A card that is driven and has no device file may have been hidden, and a device file with no card may be spare.
  const bool may_be_sound =
      cards.empty() ? !started.empty() : driven == cards.size() && std::cmp_equal(started.size(), cuda.open_files());
  Finding finding{.code = Code::gpu_hardware,
                  .summary = started.empty() ? "The node has NVIDIA GPUs, and the driver can start none of them"
                                             : "The driver can't start some of the node's GPUs",
                  .fix = {.text = std::string(dead_gpu_advice)}};
  if (may_be_sound) {
    finding = not_tested(
        "CUDA shows fewer GPUs than the node seems to have: the rest are hidden, or dead",
        "Run nvidia-smi on that node. If they are hidden on purpose, list the job's GPUs in CUDA_VISIBLE_DEVICES.");
  } else if (started.empty() && cuda.device_files == 0) {
    finding.code = Code::gpu_driver;
    finding.fix.text =
        "Ask the administrator to load NVIDIA's kernel module, which must be rebuilt after a kernel upgrade.";
  } else if (started.empty()) {
    finding.fix.text =
        "Keep jobs off that node. Ask the administrator to look in dmesg for lines with NVRM or Xid, and in nvidia-smi "
        "for MIG mode with no instance.";
  }
  finding.evidence = evidence_of_missing(member.node, cuda, started);
  const auto unstarted = those(health.gpus, [&](const GpuHealth& gpu) {
    return gpu.state != GpuState::unknown && !contains(started, gpu.bus_id);
  });
  const auto in_parts = those(unstarted, [](const GpuHealth& gpu) { return gpu.has_mig; });
  if (std::cmp_greater_equal(started.size() + in_parts.size(), cuda.due())) {
    finding = {
        .code = Code::gpu_assignment,
        .summary = "A GPU is in MIG mode, and has no instance that this job can use",
        .fix = {.text = "Ask the administrator to switch MIG off there (nvidia-smi -i BUS_ID -mig 0), or name the "
                        "other GPUs in CUDA_VISIBLE_DEVICES."}};
  }
  for (const auto& gpu : unstarted) {
    finding.evidence.push_back(fmt::format("{}: {} {}", member.node, gpu_text(member, gpu),
                                           gpu.has_mig                   ? "is in MIG mode"
                                           : gpu.state == GpuState::lost ? "is lost"
                                                                         : "is not shown by CUDA"));
  }
  return finding;
}

GpuCounts::GpuCounts(const Roster& roster) : roster_(roster) {
  std::map<std::string_view, std::map<std::size_t, int>> nodes_with;
  for (const auto& members : members_by_node(roster)) {
    const auto& cuda = roster[members.front()].host.cuda;
    if (!cuda.gpus.empty()) ++nodes_with[cuda.gpus.front().name][gpus_fitted(cuda)];
  }
  for (const auto& [model, counts] : nodes_with) {
    const auto by_nodes = [](const auto& entry) { return std::pair(entry.second, entry.first); };
    usual_[model] = std::ranges::max_element(counts, {}, by_nodes)->first;
  }
}

std::optional<Finding> GpuCounts::judge(Position position) const {
  const auto& member = roster_[position];
  const auto& cuda = member.host.cuda;
  if (cuda.gpus.empty() || !cuda.started || cuda.forbidden_files > 0) return std::nullopt;
  const auto& model = cuda.gpus.front().name;
  const auto own = gpus_fitted(cuda);
  const auto usual = usual_.contains(model) ? usual_.at(model) : own;
  // Where some are hidden or given away, the job has the share that it was meant to have.
  if (own >= usual || cuda.started->size() < std::max(own, cuda.cards.size())) return std::nullopt;
  // Clusters have nodes of half or a quarter of the size, but none with seven GPUs of eight.
  const bool may_be_smaller = usual % own == 0;
  const bool is_smoke = member.launch.smoke.has_value();
  if (!is_smoke && (may_be_smaller || std::cmp_greater(member.launch.local_ranks, own))) return std::nullopt;
  Finding finding{
      .code = Code::gpu_hardware,
      .summary = "The node has fewer GPUs than its peers of the same model, so one may have fallen off the bus",
      .fix = {.text = std::string(dead_gpu_advice)}};
  if (may_be_smaller) {
    finding = {.code = Code::node_mismatch,
               .severity = Severity::warning,
               .summary = "The node has fewer GPUs than its peers of the same model: it is smaller, or has lost some",
               .fix = {.text = "Run lspci there to see whether all the installed GPUs are listed. Test only nodes with "
                               "the same number of GPUs together."},
               .is_undetermined = true};
  }
  finding.evidence = {fmt::format("{} has {} x {}, where its peers have {}", member.node, own, model, usual)};
  return finding;
}

}  // namespace ddpdoctor
