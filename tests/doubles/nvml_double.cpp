// A stand-in for libnvidia-ml.so.1, built against NVIDIA's header, whose errors it gives. It has the GPUs of
// GPU_DOUBLE, and `unstarted` more that CUDA doesn't show. That variable also sets nvml=hang|crash|CODE, and for each
// GPU:
// - answer=CODE|hang, for every call about it; `lacks`, a list of ecc, remap, recovery, events, processes, own_pid and
// serial;
// - ecc, remap=pending|failed, recovery, mig=CURRENT,PENDING, fabric=STATE,STATUS,HEALTH, holders=PID,..., one that is
// `drawing` too, and pid_offset, as in a container;
// - nvlinks, nvlinks_down=LINK,..., and bridge=GPU, or else they lead to a switch;
// - lanes, pcie_generation, reasons, celsius, power_limit; xid; and replays, nvlink_recoveries or corrected, by which
//   those counters grow with each reading.
#include <nvml.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <list>
#include <map>
#include <utility>

#include "tests/doubles/cuda_double.h"
#include "tests/doubles/knobs.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct nvmlDevice_st {
  int gpu = 0;
  std::map<std::string, unsigned> counters;

  std::string text(const std::string& name, const std::string& otherwise = "") const {
    return ddpdoctor::knob_of(gpu, "GPU_DOUBLE", name, otherwise);
  }
  unsigned number(const std::string& name, unsigned otherwise = 0) const {
    return static_cast<unsigned>(std::stoul(text(name, std::to_string(otherwise)), nullptr, 0));
  }
  bool lists(const std::string& name, const std::string& entry) const {
    return std::ranges::count(ddpdoctor::entries_of(text(name)), entry) > 0;
  }
  unsigned part(const std::string& name, std::size_t index) const {
    const auto entries = ddpdoctor::entries_of(text(name));
    return index < entries.size() ? static_cast<unsigned>(std::stoul(entries[index])) : 0;
  }
  unsigned grown(const std::string& name) { return 1000 + (counters[name] += number(name)); }
};

struct nvmlEventSet_st {
  nvmlDevice_t device = nullptr;
  int waits = 0;
};

namespace ddpdoctor {
namespace {

pid_t& started_by() {
  static pid_t pid = 0;
  return pid;
}

nvmlReturn_t result_of(const std::string& how) {
  while (how == "hang") ::pause();
  if (how == "crash") std::abort();
  return how.empty() ? NVML_SUCCESS : static_cast<nvmlReturn_t>(std::stoi(how));
}

// `subject` is what a GPU may lack.
template <class Answer>
nvmlReturn_t about(nvmlDevice_t device, const std::string& subject, const Answer& answer) {
  if (started_by() != ::getpid()) return NVML_ERROR_UNINITIALIZED;
  if (device == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  if (const auto result = result_of(device->text("answer")); result != NVML_SUCCESS) return result;
  if (device->lists("lacks", subject)) return NVML_ERROR_NOT_SUPPORTED;
  answer();
  return NVML_SUCCESS;
}

nvmlReturn_t give(nvmlDevice_t device, unsigned* value, const std::string& name, unsigned otherwise) {
  return about(device, name, [&] { *value = device->number(name, otherwise); });
}

bool is_up(nvmlDevice_t device, unsigned link) { return !device->lists("nvlinks_down", std::to_string(link)); }

template <class Answer>
nvmlReturn_t about_link(nvmlDevice_t device, unsigned link, const Answer& answer) {
  if (device->number("nvlinks") == 0) return NVML_ERROR_NOT_SUPPORTED;
  return link < device->number("nvlinks") ? about(device, "nvlinks", answer) : NVML_ERROR_INVALID_ARGUMENT;
}

// The rest of the union is not cleared.
nvmlReturn_t fill(nvmlDevice_t device, nvmlFieldValue_t& field) {
  field.value.ullVal = ~0ULL;
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
  auto& value = field.value.uiVal;
  switch (field.fieldId) {
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
      return give(device, &value, "recovery", NVML_GPU_RECOVERY_ACTION_NONE);
    case NVML_FI_DEV_NVLINK_LINK_COUNT:
      return give(device, &value, "nvlinks", 0);
    case NVML_FI_DEV_NVLINK_GET_STATE:
      if (device->number("generation", 8) < 9) return NVML_ERROR_NOT_SUPPORTED;
      return about_link(device, field.scopeId, [&] {
        const unsigned alive = field.scopeId % 2 == 0 ? NVML_NVLINK_STATE_ACTIVE : NVML_NVLINK_STATE_SLEEP;
        value = is_up(device, field.scopeId) ? alive : NVML_NVLINK_STATE_INACTIVE;
      });
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY:
      field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
      return about_link(device, field.scopeId,
                        [&] { field.value.ullVal = field.scopeId == 1 ? device->grown("nvlink_recoveries") : 0; });
    default:
      return NVML_ERROR_NOT_SUPPORTED;
  }
}

// Those with a context, by the CUDA double's ledger.
std::vector<unsigned> holders_of(nvmlDevice_t device) {
  std::vector<unsigned> pids;
  for (const auto& pid : entries_of(device->text("holders"))) pids.push_back(static_cast<unsigned>(std::stoul(pid)));
  if (device->text("ledger").empty() && current_gpu() == device->gpu && !device->lists("lacks", "own_pid"))
    pids.push_back(static_cast<unsigned>(::getpid()));
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(device->text("ledger"), ignored)) {
    const auto pid = entry.path().stem().string();
    if (entry.path().extension() == "." + std::to_string(device->gpu) &&
        std::filesystem::exists("/proc/" + pid + "/exe", ignored))
      pids.push_back(static_cast<unsigned>(std::stoul(pid)) + device->number("pid_offset"));
  }
  return pids;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  const auto result = result_of(knob("GPU_DOUBLE", "nvml"));
  if (result == NVML_SUCCESS) started_by() = ::getpid();
  return result;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* device) {
  if (started_by() != ::getpid()) return NVML_ERROR_UNINITIALIZED;
  static std::list<nvmlDevice_st> devices;
  const int count = std::stoi(knob("GPU_DOUBLE", "gpus", "1")) + std::stoi(knob("GPU_DOUBLE", "unstarted", "0"));
  for (int gpu = 0; gpu < count; ++gpu) {
    if (::strcasecmp(bus_id, bus_id_of(gpu).c_str()) != 0) continue;
    *device = &devices.emplace_back(nvmlDevice_st{gpu});
    return result_of((*device)->text("answer"));
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return give(device, index, "index", static_cast<unsigned>(device->gpu));
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char* serial, unsigned length) {
  if (length < NVML_DEVICE_SERIAL_BUFFER_SIZE) return NVML_ERROR_INSUFFICIENT_SIZE;
  return about(device, "serial", [&] { std::snprintf(serial, length, "16548230070%02d", device->gpu); });
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t device, char* version, unsigned length) {
  if (length < NVML_DEVICE_VBIOS_VERSION_BUFFER_SIZE) return NVML_ERROR_INSUFFICIENT_SIZE;
  return about(device, "vbios", [&] { std::snprintf(version, length, "96.00.74.00.01"); });
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* values) {
  return about(device, "fields",
               [&] { std::for_each_n(values, count, [&](auto& field) { field.nvmlReturn = fill(device, field); }); });
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
                                         unsigned long long* count) {
  // Every GPU has had some in its life.
  return about(device, "ecc", [&] {
    *count = counter == NVML_AGGREGATE_ECC                ? 7
             : type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED ? device->number("ecc")
                                                          : device->grown("corrected");
  });
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* is_pending, unsigned* has_failed) {
  if (device->number("generation", 8) < 8 || device->part("mig", 0) != 0) return NVML_ERROR_NOT_SUPPORTED;
  return about(device, "remap", [&] {
    *corrected = *uncorrected = 2;
    *is_pending = device->text("remap") == "pending" ? 1 : 0;
    *has_failed = device->text("remap") == "failed" ? 1 : 0;
  });
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t* is_pending) {
  if (device->number("generation", 8) >= 8) return NVML_ERROR_NOT_SUPPORTED;
  return about(device, "remap", [&] {
    *is_pending = device->text("remap") == "pending" ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* is_active) {
  return about_link(device, link,
                    [&] { *is_active = is_up(device, link) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED; });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t* type) {
  return about_link(device, link, [&] {
    *type = device->text("bridge").empty() ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  return about_link(device, link, [&] {
    const auto peer = bus_id_of(static_cast<int>(device->number("bridge")));
    *pci = {.bus = static_cast<unsigned>(std::stoul(peer.substr(5, 2), nullptr, 16))};
  });
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* info) {
  if (info->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (device->text("fabric").empty()) return NVML_ERROR_NOT_SUPPORTED;
  return about(device, "fabric", [&] {
    info->state = static_cast<nvmlGpuFabricState_t>(device->part("fabric", 0));
    info->status = static_cast<nvmlReturn_t>(device->part("fabric", 1));
    info->healthMask = device->part("fabric", 2);
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  return about(device, "mig",
               [&] { std::tie(*current, *pending) = std::pair(device->part("mig", 0), device->part("mig", 1)); });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
  const auto pids = holders_of(device);
  if (std::exchange(*count, static_cast<unsigned>(pids.size())) < pids.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  return about(device, "processes", [&] {
    std::ranges::transform(pids, processes,
                           [](unsigned pid) { return nvmlProcessInfo_t{pid, 600ULL << 20U, ~0U, ~0U}; });
  });
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                      nvmlProcessInfo_t* processes) {
  *count = device->number("drawing") != 0 ? 1 : 0;
  return about(device, "processes", [&] { *processes = {device->number("drawing"), 300ULL << 20U, ~0U, ~0U}; });
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned* count) {
  return about(device, "replays", [&] { *count = device->grown("replays"); });
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* lanes) {
  return give(device, lanes, "lanes", 16);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return give(device, generation, "pcie_generation", 4);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* megahertz) {
  return type == NVML_CLOCK_SM ? give(device, megahertz, "loaded_clock", 1410) : NVML_ERROR_NOT_SUPPORTED;
}

// Under a full load, a sound GPU is at its power cap.
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return about(device, "reasons", [&] { *reasons = device->number("reasons", nvmlClocksEventReasonSwPowerCap); });
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
  return sensor == NVML_TEMPERATURE_GPU ? give(device, celsius, "celsius", 61) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
  return about(device, "power",
               [&] { *milliwatts = 1000 * device->number("power_limit", device->number("watts", 400)); });
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  return nvmlDeviceGetEnforcedPowerLimit(device, milliwatts);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* milliwatts) {
  return about(device, "power", [&] { *milliwatts = 1000 * device->number("watts", 400); });
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  static std::list<nvmlEventSet_st> sets;
  *set = &sets.emplace_back();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  return about(device, "events",
               [&] { set->device = (types & nvmlEventTypeXidCriticalError) != 0 ? device : nullptr; });
}

// The Xid comes after the first look.
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event, unsigned /*milliseconds*/) {
  if (set->device == nullptr || ++set->waits != 2 || set->device->number("xid") == 0) return NVML_ERROR_TIMEOUT;
  *event = {set->device, nvmlEventTypeXidCriticalError, set->device->number("xid"), ~0U, ~0U};
  return NVML_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ddpdoctor
