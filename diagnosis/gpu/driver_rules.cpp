

#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

constexpr const char* mask_name = "CUDA_VISIBLE_DEVICES";

Finding explain_refusal(const GpuView& cuda) {
  if (cuda.error_code == cuda_code::stub_library || cuda.library.find("/stubs/") != std::string::npos) {
    return {.code = Code::gpu_driver,
            .summary = "The libcuda.so.1 that gets loaded is the toolkit's stub, which is only for linking",
            .fix = {.text = "Take the stubs folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d."}};
  }
  if (cuda.error_code == cuda_code::system_not_ready) {
    return {
        .code = Code::fabric_manager,
        .summary = "CUDA says that the system is not ready, as it does until Fabric Manager has set up the NVSwitches",
        .fix = {.text = "Ask the administrator to start nvidia-fabricmanager, in the same version as the driver."}};
  }
  if (is_one_of(cuda.error_code, {cuda_code::driver_mismatch, cuda_code::compat_not_supported})) {
    return {
        .code = Code::gpu_driver,
        .summary = "The libcuda.so.1 that gets loaded doesn't match the kernel's NVIDIA driver",
        .fix = {.text =
                    "After a driver upgrade, reboot. In a container, take any compat folder out of LD_LIBRARY_PATH."}};
  }
  return {.code = Code::gpu_driver,
          .summary = "The CUDA driver doesn't start",
          .fix = {.text = "Run nvidia-smi on that node, and look for Xid or NVRM lines in dmesg."}};
}

class DriverRules {
 public:
  explicit DriverRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        is_needed_(uses_cuda(roster_)),
        others_have_gpus_(std::ranges::any_of(roster_, has_gpu)),
        ordinals_(gpu_ordinals(roster_)),
        peers_(roster_) {}

  std::optional<Finding> judge(Position member) const {
    const auto& cuda = roster_[member].host.cuda;
    if (!is_needed_ && !leaves_choice(roster_[member].launch)) return std::nullopt;
    if (has_other_accelerator(roster_[member])) return untestable_accelerator(roster_[member]);
    auto finding = cuda.driver == Driver::absent    ? absence(cuda)
                   : cuda.driver == Driver::refused ? refusal(cuda)
                   : cuda.driver == Driver::hung    ? silence()
                                                    : std::nullopt;
    if (finding) {
      finding->evidence = {
          fmt::format("{}: {}{}", roster_[member].node, cuda.library.empty() ? "" : cuda.library + ": ", cuda.error)};
    }
    if (!finding)
      finding =
          missing_gpus(roster_[member], facts_.devices.health.empty() ? HealthView{} : facts_.devices.health[member]);
    if (!finding) finding = bad_mask(member);
    if (!finding) finding = old_driver(member);
    if (!finding) finding = no_gpu(member);
    if (!finding) finding = peers_.judge(member);
    if (finding && !is_needed_ && finding->is_error())
      finding->fix.text += " If the job needs no GPU, pass --device cpu.";
    return finding;
  }

 private:
  std::optional<Finding> absence(const GpuView& cuda) const {
    const bool matters = is_needed_ || others_have_gpus_;
    if (cuda.device_files == 0 && (cuda.pci_cards == 0 || !matters) && cuda.due() == 0) return std::nullopt;
    return Finding{.code = Code::gpu_driver,
                   .severity = matters ? Severity::error : Severity::warning,
                   .summary = "There is an NVIDIA GPU, but no driver library that can be loaded",
                   .fix = {.text = "In a container, start it with its GPUs (--gpus all, or --nv). Otherwise, ask the "
                                   "administrator to install NVIDIA's driver."}};
  }

  std::optional<Finding> refusal(const GpuView& cuda) const {
    // Images for building carry CUDA's libraries to machines that have no GPU.
    const bool has_kernel_driver =
        cuda.device_files > 0 || is_one_of(cuda.error_code, {cuda_code::system_not_ready, cuda_code::driver_mismatch,
                                                             cuda_code::compat_not_supported});
    return is_needed_ || others_have_gpus_ || has_kernel_driver ? std::optional(explain_refusal(cuda)) : std::nullopt;
  }

  static std::optional<Finding> silence() {
    return Finding{.code = Code::gpu_driver,
                   .severity = Severity::warning,
                   .summary = "The CUDA driver did not answer in time: it hangs, or is slow to start",
                   .fix = {.text = "Raise --timeout. If it then passes, ask the administrator for persistence mode "
                                   "(nvidia-persistenced). If not, look for Xid lines in dmesg."}};
  }

  std::optional<Finding> bad_mask(Position member) const {
    const auto& [node, cuda] = std::tie(roster_[member].node, roster_[member].host.cuda);
    const auto mask = value_of(roster_[member].launch.variables, mask_name);
    if (cuda.unmasked == 0 || cuda.gpus.size() >= mask_entries(mask).size()) return std::nullopt;
    if (mask.starts_with("MIG-") && !cuda.gpus.empty()) return std::nullopt;  // older drivers show only the first
    const auto needed = static_cast<std::size_t>(ordinals_[member].back()) + 1;
    const bool is_short = cuda.gpus.size() < needed;
    const auto after_repair = mask_entries(cuda.working_mask).size();
    // Where no repair gives enough GPUs, the count of ranks is the fault.
    if (is_short && !cuda.gpus.empty() && after_repair < needed) return std::nullopt;
    Finding finding{.code = Code::gpu_assignment,
                    .severity = is_short ? Severity::error : Severity::warning,
                    .summary =
                        "CUDA_VISIBLE_DEVICES has an entry that names no GPU or repeats one, and CUDA ignores the list "
                        "from there on",
                    .evidence = {fmt::format("{} has {}, and {} shows {}", node,
                                             count_of(static_cast<std::size_t>(cuda.unmasked), "GPU"), shown(mask),
                                             cuda.gpus.size())},
                    .fix = {.text = "List GPUs by their numbers from 0, with commas and no quotes. Under a scheduler "
                                    "or in a container, the visible GPUs are renumbered from 0."}};
    if (after_repair == 0) return finding;
    // A fix is for a whole node.
    const auto has_another = [&, &own = node](const Member& other) {
      return other.node == own && value_of(other.launch.variables, mask_name) != mask;
    };
    if (std::ranges::any_of(roster_, has_another)) {
      finding.evidence.front() += ", where " + cuda.working_mask + " works";
      return finding;
    }
    finding.fix.change(node, mask_name, cuda.working_mask);
    if (after_repair >= needed) finding.fix.mark_tried("the driver shows each GPU that it names");
    return finding;
  }

  // Within a major version, an older driver will do.
  std::optional<Finding> old_driver(Position member) const {
    const auto& cuda = roster_[member].host.cuda;
    const int wanted = facts_.exam.torch.empty() ? 0 : facts_.exam.torch[member].cuda_version;
    if (cuda.gpus.empty() || cuda.version == 0 || wanted / 1000 <= cuda.version / 1000) return std::nullopt;
    return Finding{
        .code = Code::gpu_driver,
        .summary = fmt::format("The driver supports CUDA {}, and the job's PyTorch was built for {}",
                               cuda_version_text(cuda.version), cuda_version_text(wanted)),
        .fix = {.text = fmt::format("Install a PyTorch for CUDA {}, or ask the administrator for a newer driver.",
                                    cuda.version / 1000)}};
  }

  std::optional<Finding> no_gpu(Position member) const {
    const auto& [node, host, launch] = std::tie(roster_[member].node, roster_[member].host, roster_[member].launch);
    const bool may_have_one = host.cuda.driver == Driver::left_out && host.gpus > 0;
    if (has_gpu(roster_[member]) || may_have_one || (!is_needed_ && !others_have_gpus_)) return std::nullopt;
    Finding finding{.code = Code::backend_unavailable,
                    .severity = is_needed_ ? Severity::error : Severity::warning,
                    .summary = !is_needed_
                                   ? "Only some nodes have an NVIDIA GPU, so only Gloo with CPU tensors was tested"
                               : uses_nccl(roster_) ? "NCCL needs an NVIDIA GPU, and none is visible"
                                                    : "CUDA tensors need an NVIDIA GPU, and none is visible",
                    .fix = {.text = "Use the gloo back end with CPU tensors, or run where nvidia-smi lists a GPU."}};
    if (launch.variables.contains(mask_name)) {
      finding.evidence.push_back(fmt::format("CUDA_VISIBLE_DEVICES is {}", shown(launch.variables.at(mask_name))));
    } else if (host.cuda.driver == Driver::absent) {
      finding.evidence.emplace_back("There is no NVIDIA driver: " + host.cuda.error);
    } else if (host.cuda.device_files > 0) {
      finding.evidence.push_back(
          fmt::format("{} has GPUs, but its cgroup may give this job none (--gres, --gpus)", node));
    }
    return finding;
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  bool is_needed_;
  bool others_have_gpus_;
  std::vector<std::vector<int>> ordinals_;
  GpuCounts peers_;
};

}  // namespace

Findings gpu_driver_findings(const ClusterFacts& facts) {
  Findings findings;
  add_for_each_member(findings, facts.roster, [rules = DriverRules(facts)](Position i) { return rules.judge(i); });
  return findings;
}

}  // namespace ddpdoctor
