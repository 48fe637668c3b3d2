#include "probes/gpu_inventory.h"

#include <algorithm>

#include "devices/cuda_driver.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/library.h"
#include "system/relay.h"

namespace ddpdoctor {
namespace {

constexpr const char* mask_name = "CUDA_VISIBLE_DEVICES";

void ask_driver(const Relay<GpuView>::Report& report) {
  GpuView view{.driver = Driver::ready};
  try {
    const auto driver = load_cuda();
    view.library = driver->path();
    view.version = driver->version();
    report(view);
    view.gpus = driver->gpus();
  } catch (const LibraryError& error) {
    view = {.driver = Driver::absent, .error = error.what()};
  } catch (const CudaError& error) {
    // The second is what a repeated entry in the mask gives.
    if (!is_one_of(error.code, {cuda_code::no_device, cuda_code::invalid_device})) view.driver = Driver::refused;
    view.error_code = error.code;
    view.error = error.what();
  }
  report(view);
}

// The driver reads its mask once, so each question takes a process.
GpuView view_with(const Changes& changes, Instant deadline) {
  const auto work = [&](const Relay<GpuView>::Report& report) {
    change_process_environment(changes);
    ask_driver(report);
  };
  auto [view, trouble, timed_out] = relayed_by<GpuView>(deadline, work);
  if (trouble.empty()) return view;
  view.driver = timed_out ? Driver::hung : Driver::refused;
  view.error = trouble;
  return view;
}

int count_pci_cards() {
  const std::string folder = "/sys/bus/pci/devices/";
  return static_cast<int>(std::ranges::count_if(list_folder(folder), [&](const std::string& name) {
    const auto starts = [&](const char* file, const char* text) {
      return read_file(folder + name + file).value_or("").starts_with(text);
    };
    return starts("/vendor", "0x10de") && starts("/class", "0x03");  // NVIDIA, and a display or 3D controller
  }));
}

int count_device_files() {
  const auto is_gpu = [](std::string_view name) { return name.starts_with("nvidia") && all_digits(name.substr(6)); };
  return static_cast<int>(std::ranges::count_if(list_folder("/dev"), is_gpu));
}

}  // namespace

GpuView inspect_gpus(const Environment& environment, Duration limit) {
  const auto deadline = Clock::now() + limit;
  auto view = has_nvidia_support() ? view_with({}, deadline) : GpuView{.driver = Driver::left_out};
  view.device_files = count_device_files();
  // With no sign of a driver or a GPU, it was only the machine that was slow.
  if (view.driver == Driver::hung && view.library.empty() && view.device_files == 0) view.driver = Driver::absent;
  if (view.driver == Driver::absent) view.pci_cards = count_pci_cards();
  const auto mask = value_of(environment, mask_name);
  if (view.driver != Driver::ready || view.gpus.size() >= mask_entries(mask).size()) return view;

  view.unmasked = static_cast<int>(view_with({{mask_name, std::nullopt}}, deadline).gpus.size());
  const auto repaired = repaired_mask(mask, view.unmasked);
  if (!repaired.empty() && repaired != mask &&
      view_with({{mask_name, repaired}}, deadline).gpus.size() == mask_entries(repaired).size()) {
    view.working_mask = repaired;
  }
  return view;
}

int gpu_count(const GpuView& view, const Environment& environment) {
  if (view.driver == Driver::ready) return static_cast<int>(view.gpus.size());
  if (!environment.contains(mask_name)) return view.device_files;
  const auto named = mask_entries(repaired_mask(environment.at(mask_name), view.device_files)).size();
  return std::min(view.device_files, static_cast<int>(named));
}

}  // namespace ddpdoctor
