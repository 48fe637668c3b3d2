
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "probes/gpu/inventory.h"
#include "probes/host/pci.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_accelerators = 128;
constexpr std::string_view intel_gpu = "Intel GPU";
constexpr const char* amd_control_file = "/dev/kfd";

struct PciDevice {
  std::string bus_id;

  std::string path(const std::string& name) const { return "/sys/bus/pci/devices/" + bus_id + "/" + name; }
  std::string text(const std::string& name) const { return std::string(trim(read_file(path(name)).value_or(""))); }
  std::string module() const {
    std::error_code ignored;
    return std::filesystem::read_symlink(path("driver"), ignored).filename();
  }
};

// An accelerator that PyTorch can train on, by its vendor and the start of its PCI class or device id.
struct AcceleratorKind {
  std::string_view name;
  std::string_view vendor;
  std::string_view pci_class;
  std::string_view device;
};

constexpr auto accelerator_kinds = std::to_array<AcceleratorKind>({
    {amd_gpu, "0x1002", "0x03"},
    {amd_gpu, "0x1002", "0x12"},
    {intel_gpu, "0x8086", "0x03"},
    {"Gaudi accelerator", "0x1da3"},
    {"Ascend NPU", "0x19e5", "0x12"},
    {"Cambricon MLU", "0xcabc"},
    {"AWS Neuron accelerator", "0x1d0f", "0x0880", "0x7"},
    {"TPU", "0x1ae0", "0x12"},
    {"TPU", "0x1ae0", "0xff"},
});

bool is_there(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// This asks the device cgroup too, and unlike open() doesn't start the device.
bool is_open_to_job(const std::string& path) { return ::access(path.c_str(), R_OK | W_OK) == 0; }

bool has_container_signs(const Environment& environment) {
  const auto markers = words("container KUBERNETES_SERVICE_HOST NVIDIA_VISIBLE_DEVICES ENROOT_PID");
  return has_own_pids() || std::ranges::any_of(words("/.dockerenv /run/.containerenv /.singularity.d"), is_there) ||
         std::ranges::any_of(markers, [&](const std::string& name) { return environment.contains(name); });
}

// A processor's own graphics, or a small card for a screen.
bool only_drives_a_screen(const PciDevice& device, std::string_view kind) {
  constexpr std::int64_t most_borrowed_memory = std::int64_t{4} << 30U;
  if (kind == intel_gpu) return device.bus_id.starts_with("0000:00:02.");
  if (kind != amd_gpu || device.text("class").starts_with("0x12")) return false;
  if (const auto memory = parse_integer(device.text("mem_info_vram_total"))) return *memory <= most_borrowed_memory;
  return device.text("class").starts_with("0x0300") && !is_there(amd_control_file);
}

// Whether it was given to a virtual machine, or a cgroup or a container keeps it from this job.
bool is_withheld(const PciDevice& device, std::string_view kind, bool is_in_container) {
  const auto module = device.module();
  if (module == "vfio-pci" && kind != "TPU") return true;  // which is how a TPU's own runtime drives it
  Strings files;
  for (const auto& name : list_folder(device.path("drm"))) {
    if (name.starts_with("renderD")) files.push_back("/dev/dri/" + name);
  }
  for (const auto& name : list_folder(device.path("accel"))) {
    if (name.starts_with("accel") && all_digits(name.substr(5))) files.push_back("/dev/accel/" + name);
  }
  if (kind == amd_gpu && !module.empty()) files.emplace_back(amd_control_file);
  return std::ranges::any_of(files, [&](const std::string& file) {
    return !is_open_to_job(file) && (errno == EPERM || (errno == ENOENT && is_in_container));
  });
}

// ROCm heeds CUDA's mask as well as its own two.
void apply_amd_masks(const Environment& environment, Strings& kinds) {
  auto shown = static_cast<std::size_t>(std::erase(kinds, amd_gpu));
  const auto* runtimes = environment.contains("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  for (const auto* name : {"ROCR_VISIBLE_DEVICES", runtimes}) {
    if (environment.contains(name)) shown = std::min(shown, mask_entries(environment.at(name)).size());
  }
  kinds.insert(kinds.begin(), shown, std::string(amd_gpu));
}

void add_pci_device(const PciDevice& device, const std::string& vendor, GpuView& view) {
  const auto pci_class = device.text("class");
  if (vendor == "0x10de" && pci_class.starts_with("0x03")) {  // NVIDIA, and a display or 3D controller
    view.cards.push_back({device.bus_id, device.text("device"), device.module(), pci_class.starts_with("0x0300"),
                          pci_place(device.path(""))});
  }
  const auto* kind = first_where(accelerator_kinds, [&](const AcceleratorKind& each) {
    return vendor == each.vendor && pci_class.starts_with(each.pci_class) &&
           device.text("device").starts_with(each.device);
  });
  if (kind == nullptr || only_drives_a_screen(device, kind->name)) return;
  if (!is_withheld(device, kind->name, view.is_in_container)) view.other_accelerators.emplace_back(kind->name);
}

}  // namespace

bool has_own_pids() {
  std::error_code error;
  const auto processes = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  constexpr const char* of_the_host = "pid:[4026531836]";  // the kernel's PROC_PID_INIT_INO
  return !error && processes != of_the_host;
}

void list_accelerators(const Environment& environment, GpuView& view) {
  view.is_in_container = has_container_signs(environment);
  for (const auto& name : list_folder("/dev")) {
    if (!name.starts_with("nvidia") || !all_digits(name.substr(6))) continue;
    ++view.device_files;
    if (!is_open_to_job("/dev/" + name)) ++view.forbidden_files;
  }
  auto bus_ids = list_folder("/sys/bus/pci/devices");
  std::ranges::sort(bus_ids);
  bool lists_amd = false;
  for (const auto& bus_id : bus_ids) {
    if (view.cards.size() + view.other_accelerators.size() == most_accelerators) break;
    const PciDevice device{bus_id};
    const auto vendor = device.text("vendor");
    lists_amd = lists_amd || vendor == "0x1002";
    add_pci_device(device, vendor, view);
  }
  // A sandbox may have no bus to look at.
  if (!lists_amd && is_open_to_job(amd_control_file)) view.other_accelerators.emplace_back(amd_gpu);
  apply_amd_masks(environment, view.other_accelerators);
  view.pci_cards = static_cast<int>(view.cards.size());
  // Only x86 says so. Elsewhere, no real GPU sits on the root complex without a port.
  const auto is_flat = [](const PciCard& card) { return card.place.is_known() && card.place.is_flat(); };
  view.is_in_vm = std::ranges::any_of(view.cards, is_flat);
  view.is_in_vm |=
      !view.cards.empty() && read_file("/proc/cpuinfo", 1 << 13).value_or("").find(" hypervisor") != std::string::npos;
}

}  // namespace ddpdoctor
