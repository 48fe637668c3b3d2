// What NVML can say at once. Only what it calls broken itself is an error.
#include "diagnosis/gpu/actions.h"
#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

// Its evidence is what follows the GPU's name.
Finding sick(Severity severity, std::string summary, std::string detail, Action action) {
  return {.code = Code::gpu_hardware,
          .severity = severity,
          .summary = std::move(summary),
          .evidence = {std::move(detail)},
          .fix = {.text = std::string(advice_for(action))}};
}

// The gravest only, since one fault brings the others with it.
std::optional<Finding> own_fault(const GpuHealth& gpu) {
  using enum Severity;
  if (gpu.state == GpuState::lost) return sick(error, "A GPU has fallen off the bus", "is lost", Action::reboot);
  if (gpu.state == GpuState::unpowered)
    return sick(error, "A GPU's power cables are not properly attached", "lacks power", Action::reseat);
  if (gpu.repair == Repair::failed)
    return sick(error, "A GPU could not remap its faulty memory", "has a failed row remapping", Action::replace);
  if (gpu.recovery == Recovery::reboot)
    return sick(error, "The driver asks for a reboot before a GPU is used again", "needs a reboot", Action::reboot);
  if (gpu.uncorrected > 0U) {
    return sick(error, "A GPU's memory had errors that could not be corrected",
                "has " + count_of(*gpu.uncorrected, "uncorrected ECC error"), Action::reset);
  }
  if (gpu.recovery == Recovery::reset || gpu.state == GpuState::needs_reset)
    return sick(error, "The driver asks for a GPU to be reset", "needs a reset", Action::reset);
  if (gpu.recovery == Recovery::other)
    return sick(warning, "The driver asks for a recovery action", "needs recovery", Action::follow_driver);
  if (gpu.repair == Repair::pending) {
    return sick(warning, "A GPU has faulty memory, which it will remap at its next reset", "has a pending remapping",
                Action::reset_later);
  }
  return std::nullopt;
}

class HealthRules {
 public:
  HealthRules(const ClusterFacts& facts, const std::vector<HealthView>& views)
      : roster_(facts.roster), views_(views), is_smoke_(facts.launch().smoke.has_value()) {
    for (Position i = 0; i < views.size(); ++i) {
      for (const auto& gpu : views[i].gpus) {
        const auto& links = gpu.nvlinks;
        for (const auto& like : {roster_[i].node, slot_of(i, gpu)}) {
          auto& best = best_links_[like];
          if (links.up > best.up) best = links;
        }
      }
    }
  }

  Findings findings() {
    for (Position i = 0; i < views_.size(); ++i) {
      judge_library(i);
      for (const auto& gpu : views_[i].gpus) {
        // One that CUDA doesn't show has its finding already.
        if (!is_shown(i, gpu)) continue;
        auto fault = own_fault(gpu);
        if (!fault) fault = links_down(i, gpu);
        if (!fault) fault = off_the_fabric(i, gpu);
        add(i, gpu, std::move(fault));
        add(i, gpu, held(gpu));
        add(i, gpu, changing_mig(gpu));
      }
    }
    return std::move(found_);
  }

 private:
  bool is_shown(Position member, const GpuHealth& health) const {
    const auto& cuda = roster_[member].host.cuda;
    return cuda.driver != Driver::ready ||
           std::ranges::any_of(cuda.gpus, [&](const Gpu& gpu) { return lower_case(gpu.bus_id) == health.bus_id; });
  }

  void add(Position member, const GpuHealth& gpu, std::optional<Finding> finding) {
    if (!finding) return;
    const auto& node = roster_[member].node;
    auto& line = finding->evidence.front();
    line = fmt::format("{}: {} {}", node, gpu_text(roster_[member], gpu), line);
    finding->nodes = {node};
    finding->brief = line;
    add_or_join(found_, std::move(*finding));
  }

  void judge_library(Position member) {
    const auto& view = views_[member];
    if (view.nvml != Driver::hung && !view.is_mismatched) return;
    auto finding =
        view.is_mismatched
            ? Finding{.code = Code::gpu_driver,
                      .severity = Severity::warning,
                      .summary = "NVML doesn't match the kernel's NVIDIA driver, and NCCL needs it",
                      .fix = {.text = "After a driver upgrade, reboot. Take other copies of libnvidia-ml out of "
                                      "LD_LIBRARY_PATH."}}
            : not_tested("NVML hangs, so the GPUs' health is unknown",
                         "Raise --timeout. If nvidia-smi hangs there too, have the node rebooted.");
    finding.nodes = {roster_[member].node};
    finding.evidence = {fmt::format("{}: {}", roster_[member].node, view.error)};
    add_or_join(found_, std::move(finding));
  }

  std::string slot_of(Position member, const GpuHealth& gpu) const {
    const auto& cuda = roster_[member].host.cuda;
    return fmt::format("{} x {} {}", cuda.cards.size(), cuda.gpus.empty() ? "" : cuda.gpus.front().name, gpu.bus_id);
  }

  // Some models have links that are never up, so only like GPUs tell: the node's others, and those in the same slot of
  // other nodes.
  std::optional<Finding> links_down(Position member, const GpuHealth& gpu) {
    const auto& links = gpu.nvlinks;
    const auto& [beside, elsewhere] = std::tie(best_links_[roster_[member].node], best_links_[slot_of(member, gpu)]);
    // A card may have no bridge, unless the others then miss it. A virtual machine may have only a part of a mesh.
    const bool is_unbridged = links.up == 0 && beside.down.empty();
    const bool may_differ = !beside.lead_to_a_switch && (is_unbridged || roster_[member].host.cuda.is_in_vm);
    const auto& usual = may_differ || elsewhere.up > beside.up ? elsewhere : beside;
    if (links.up >= usual.up || gpu.has_mig || gpu.state != GpuState::answers) return std::nullopt;
    return sick(
        is_smoke_ && usual.lead_to_a_switch ? Severity::error : Severity::warning, "A GPU has NVLinks that are down",
        fmt::format("has {} up, where similar GPUs have {}{}", count_of(static_cast<std::size_t>(links.up), "NVLink"),
                    usual.up,
                    links.down.empty() ? "" : "; down: " + number_ranges({links.down.begin(), links.down.end()})),
        usual.lead_to_a_switch ? Action::reset : Action::reseat);
  }

  // A GPU that is passed to a virtual machine without its switches waits for ever, and works.
  std::optional<Finding> off_the_fabric(Position member, const GpuHealth& gpu) const {
    const bool is_well = is_one_of(gpu.fabric, {FabricState::absent, FabricState::ready});
    const bool has_no_switch = gpu.fabric == FabricState::starting && !gpu.nvlinks.lead_to_a_switch;
    if (is_well || has_no_switch || roster_[member].host.cuda.driver != Driver::ready) return std::nullopt;
    return Finding{
        .code = Code::fabric_manager,
        .severity = is_smoke_ && gpu.fabric == FabricState::failed && gpu.nvlinks.lead_to_a_switch ? Severity::error
                                                                                                   : Severity::warning,
        .summary = "A GPU is not working properly in its NVLink fabric",
        .evidence = {gpu.fabric == FabricState::starting   ? "has not joined it yet"
                     : gpu.fabric == FabricState::degraded ? "has less bandwidth than it should, or a bad route"
                                                           : "has failed to join it"},
        .fix = {.text = "Have the administrator reset the GPUs and restart nvidia-fabricmanager, or reboot "
                        "the node."},
        .symptom = ""};
  }

  std::optional<Finding> held(const GpuHealth& gpu) const {
    if (!gpu.is_held()) return std::nullopt;
    auto finding = left_alone("is held by " + holders_text(gpu));
    if (is_smoke_) return finding;
    return Finding{.code = Code::node_busy,
                   .severity = Severity::info,
                   .summary = "Another process holds a GPU that the job would use",
                   .evidence = finding.evidence,
                   .fix = {.text = "If that process is left over from an earlier job, kill it. Otherwise it will share "
                                   "the GPU with your job, and slow it down."}};
  }

  static std::optional<Finding> changing_mig(const GpuHealth& gpu) {
    if (!gpu.changes_mig) return std::nullopt;
    return Finding{.code = Code::gpu_assignment,
                   .severity = Severity::info,
                   .summary = "A GPU's MIG mode changes at its next reset",
                   .evidence = {gpu.has_mig ? "will leave MIG mode" : "will enter MIG mode"},
                   .fix = {.text = "If that is not meant, ask the administrator to undo it with nvidia-smi -mig."}};
  }

  const Roster& roster_;
  const std::vector<HealthView>& views_;
  bool is_smoke_;
  std::map<std::string, NvLinks> best_links_;  // on each node, and in each slot
  Findings found_;
};

}  // namespace

Findings gpu_health_findings(const ClusterFacts& facts, const std::vector<HealthView>& views) {
  return HealthRules(facts, views).findings();
}

std::set<std::string> nodes_left_alone(const ClusterFacts& facts) {
  std::set<std::string> nodes;
  for (Position i = 0; facts.launch().smoke && i < facts.devices.health.size(); ++i) {
    if (std::ranges::any_of(facts.devices.health[i].gpus, &GpuHealth::is_held)) nodes.insert(facts.roster[i].node);
  }
  return nodes;
}

Finding left_alone(std::string evidence) {
  return {.code = Code::node_busy,
          .severity = Severity::info,
          .summary = "Another process is using a GPU, so the node's GPUs were not tested and could not be judged",
          .evidence = {std::move(evidence)},
          .fix = {.text = "Run the test again when nothing else is running there."},
          .is_undetermined = true,
          .leaves_nodes_alone = true};
}

std::string why_health_is_unknown(const ClusterFacts& facts) {
  for (Position i = 0; i < facts.devices.health.size(); ++i) {
    const auto& [view, member] = std::tie(facts.devices.health[i], facts.roster[i]);
    if (view.nvml == Driver::absent) return member.node + " has no libnvidia-ml.so.1";
    if (view.nvml && view.nvml != Driver::ready) return fmt::format("NVML on {}: {}", member.node, view.error);
    if (!member.host.cuda.lacks_gpus() && std::ranges::count(view.gpus, GpuState::unknown, &GpuHealth::state) > 0)
      return fmt::format("NVML doesn't show a GPU of {}", member.node);
  }
  return "";
}

Strings health_not_read(const ClusterFacts& facts) {
  Strings subjects;
  for (const auto& view : facts.devices.health) {
    for (const auto& gpu : view.gpus) {
      const auto note = [&](bool is_known, const std::string& subject) {
        if (!is_known && gpu.state == GpuState::answers) add_unique(subjects, subject);
      };
      note(gpu.uncorrected.has_value(), "ECC errors");
      note(gpu.repair.has_value(), "remapping");
      note(gpu.recovery.has_value(), "the recovery action");
      note(gpu.holders.has_value(), "other users");
      note(gpu.xids || !facts.launch().smoke, "Xids");
    }
  }
  return subjects;
}

}  // namespace ddpdoctor
