
#include <sys/resource.h>

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "collectives/buffer.h"
#include "devices/verbs.h"
#include "facts/host/host.h"
#include "facts/limits.h"
#include "probes/host/pci.h"
#include "probes/inspect.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/process/child_task.h"

namespace ddpdoctor {
namespace {

std::string registration_error(const VerbsDevice& device, Bytes size) {
  try {
    HostBuffer buffer(size);
    device.register_memory(buffer.bytes());
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

// A limit that is too low for a job is overstepped, to see whether it binds: some users are exempt.
Registration try_registration(const VerbsDevice& device) {
  constexpr Bytes token = 1 << 20;
  constexpr Bytes ample = 256 << 20;
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  Registration registration{.size = limit.rlim_cur < ample ? limit.rlim_cur + token : token};
  registration.error = registration_error(device, registration.size);
  if (registration.error.empty() || limit.rlim_max < ample) return registration;
  limit.rlim_cur = limit.rlim_max;
  registration.works_at_hard_limit =
      ::setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && registration_error(device, registration.size).empty();
  return registration;
}

void look(const Strings& in_kernel, const ChildTask<RdmaView>::Report& report) {
  RdmaView view;
  // Where NCCL looks for it.
  for (const auto* file : {"/sys/module/nvidia_peermem/version", "/sys/kernel/mm/memory_peers/nv_mem/version",
                           "/sys/kernel/mm/memory_peers/nv_mem_nc/version"})
    view.has_peer_memory = view.has_peer_memory || read_file(file);
  const auto names = verbs_device_names();
  for (const auto& name : in_kernel) {
    if (!contains(names, name)) view.unusable.push_back(name + ": the kernel has it, but libibverbs doesn't list it");
  }
  for (const auto& name : names) {
    try {
      const VerbsDevice device(name);
      const auto card = fmt::format("/sys/class/infiniband/{}/device", name);
      for (auto& port : device.ports()) {
        port.place = pci_place(card);
        port.model = trim(read_file(card + "/device", 16).value_or(""));
        view.ports.push_back(std::move(port));
      }
      if (!view.registration) view.registration = try_registration(device);
    } catch (const VerbsError& error) {
      view.unusable.push_back(fmt::format("{}: {}", name, error.what()));
    }
    report(view);
  }
  report(view);
}

}  // namespace

// Lists the ports and registers some memory.
template <>
void inspect(RdmaView& view, const Environment& /*environment*/, Duration limit) {
  const auto in_kernel = list_folder("/sys/class/infiniband", limits::rdma_ports);
  if (in_kernel.empty()) return;
  auto result = run_in_child<RdmaView>(Clock::now() + limit / 4, [&](const auto& report) { look(in_kernel, report); });
  view = std::move(result.value);
  view.trouble = result.trouble;
  // A host with many virtual functions keeps those that can be used.
  if (view.ports.size() > limits::rdma_ports) std::ranges::stable_partition(view.ports, &RdmaPort::is_active);
  view.ports.resize(std::min(view.ports.size(), limits::rdma_ports));
  view.unusable.resize(std::min(view.unusable.size(), limits::rdma_ports));
}

}  // namespace ddpdoctor
