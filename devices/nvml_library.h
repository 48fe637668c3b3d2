// NVML, loaded at run time. Only what needs no root is asked, and nothing is set. A sick GPU can hang any call: use it
// in a watched child.
#pragma once

#include "devices/nvml_calls.h"
#include "facts/gpu/health.h"
#include "system/library.h"

namespace ddpdoctor {

struct NvmlError : std::runtime_error {
  explicit NvmlError(nvml::Result result)
      : std::runtime_error("nvmlInit gave error " + std::to_string(result)), code(result) {}
  nvml::Result code;
};

// One GPU. What the library or the GPU won't say is left out.
class ManagedGpu {
 public:
  // Throws LibraryError or NvmlError.
  explicit ManagedGpu(const std::string& bus_id);

  // From now on, health() has the Xids that have come.
  void watch_events();
  GpuHealth health(bool reads_counters);
  // Without their users. The server of MPS works for whoever comes, and a desktop's small programs never leave.
  std::optional<std::vector<GpuHolder>> holders();
  void sample(GpuLoad& load);

 private:
  template <class... Parameters, class... Arguments>
  nvml::Result call(NvidiaCall<Parameters...> function, Arguments... arguments);
  // Whether a call about this GPU succeeded.
  template <class Function, class... Arguments>
  bool ask(Function function, Arguments... arguments);
  std::optional<unsigned> number(nvml::Number function);
  std::string text(nvml::Text function);
  std::optional<std::uint64_t> field(unsigned id, unsigned link = 0);
  std::optional<std::uint64_t> ecc_errors(int kind);
  std::optional<std::vector<nvml::Process>> list(nvml::Processes function);
  void note(nvml::Result result);

  std::optional<Repair> repair();
  std::optional<Recovery> recovery();
  FabricState fabric();
  std::optional<bool> is_up(unsigned link);
  unsigned link_count();
  NvLinks nvlinks();
  GpuCounters counters();
  void take_events();

  SharedLibrary library_{"libnvidia-ml.so.1"};
  std::string bus_id_;
  nvml::Device* device_ = nullptr;
  GpuState state_ = GpuState::unknown;
  nvml::EventSet* events_ = nullptr;
  std::optional<std::vector<int>> xids_;
};

}  // namespace ddpdoctor
