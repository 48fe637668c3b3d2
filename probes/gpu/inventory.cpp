#include "probes/gpu/inventory.h"

#include <algorithm>

#include "devices/cuda_driver.h"
#include "probes/inspect.h"
#include "system/library.h"
#include "system/process/child_task.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

constexpr const char* mask_name = "CUDA_VISIBLE_DEVICES";

void ask_driver(const ChildTask<GpuView>::Report& report) {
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
    const bool has_repeated_entry =
        error.code == cuda_code::invalid_device && process_environment().contains(mask_name);
    if (error.code != cuda_code::no_device && !has_repeated_entry) view.driver = Driver::refused;
    view.error_code = error.code;
    view.error = error.what();
  }
  report(view);
}

// The driver reads its mask once, so each question takes a process.
GpuView view_with(const Changes& changes, Instant deadline) {
  const auto work = [&](const ChildTask<GpuView>::Report& report) {
    change_process_environment(changes);
    ask_driver(report);
  };
  auto [view, trouble, timed_out] = run_in_child<GpuView>(deadline, work);
  if (trouble.empty()) return view;
  view.driver = timed_out ? Driver::hung : Driver::refused;
  view.error = trouble;
  return view;
}

std::optional<Strings> bus_ids_in(const GpuView& view) {
  if (view.driver != Driver::ready) return std::nullopt;
  Strings ids;
  for (const auto& gpu : view.gpus) ids.push_back(lower_case(gpu.bus_id));
  return ids;
}

}  // namespace

template <>
void inspect(GpuView& view, const Environment& environment, Duration limit) {
  const auto deadline = Clock::now() + limit * 3 / 4;
  view = view_with({}, deadline);
  list_accelerators(environment, view);
  // With no sign of a driver or a GPU, it was only the machine that was slow.
  if (view.driver == Driver::hung && view.library.empty() && view.device_files == 0) view.driver = Driver::absent;
  if (!environment.contains(mask_name)) view.started = bus_ids_in(view);
  const auto mask = value_of(environment, mask_name);
  if (view.driver != Driver::ready || view.gpus.size() >= mask_entries(mask).size()) return;

  view.started = bus_ids_in(view_with({{mask_name, std::nullopt}}, deadline));
  view.unmasked = static_cast<int>(view.started.value_or(Strings{}).size());
  const auto repaired = repaired_mask(mask, view.unmasked);
  if (!repaired.empty() && repaired != mask &&
      view_with({{mask_name, repaired}}, deadline).gpus.size() == mask_entries(repaired).size()) {
    view.working_mask = repaired;
  }
}

int gpu_count(const GpuView& view, const Environment& environment) {
  // PyTorch's builds for ROCm count these as CUDA's.
  const auto of_amd = static_cast<int>(std::ranges::count(view.other_accelerators, amd_gpu));
  if (of_amd > 0 && view.gpus.empty()) return of_amd;
  if (view.driver == Driver::ready) return static_cast<int>(view.gpus.size());
  if (!environment.contains(mask_name)) return view.device_files;
  const auto named = mask_entries(repaired_mask(environment.at(mask_name), view.device_files)).size();
  return std::min(view.device_files, static_cast<int>(named));
}

}  // namespace ddpdoctor
