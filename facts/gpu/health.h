// What NVML says of a host's GPUs. An empty optional is something that it would not say.
#pragma once

#include "facts/gpu/gpu.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(GpuState, unknown, answers, lost, needs_reset, unpowered)
// Of memory that has gone bad, by remapping its rows or retiring its pages.
DDPDOCTOR_ENUM(Repair, none, pending, failed)
// What the driver itself asks for. other: a step that is not this node's alone.
DDPDOCTOR_ENUM(Recovery, none, reset, reboot, other)
// Of the GPU's registration with Fabric Manager.
DDPDOCTOR_ENUM(FabricState, absent, starting, ready, degraded, failed)

struct GpuHolder {
  int pid = 0;
  std::string user;  // empty where the pid may be another namespace's
  Bytes memory = 0;
  DDPDOCTOR_FIELDS(pid, user, memory)
};

struct NvLinks {
  int up = 0;
  std::vector<int> down;
  bool lead_to_a_switch = false;
  std::vector<std::string> peers;  // otherwise, a bus id for each that is up
  DDPDOCTOR_FIELDS(up, down, lead_to_a_switch, peers)
};

// Only their growth means anything.
struct GpuCounters {
  std::optional<std::uint64_t> corrected;  // by ECC
  std::optional<std::uint64_t> pcie_replays;
  std::optional<std::uint64_t> nvlink_replays;  // and CRC errors
  std::optional<std::uint64_t> nvlink_recoveries;
  DDPDOCTOR_FIELDS(corrected, pcie_replays, nvlink_replays, nvlink_recoveries)
};

struct GpuHealth {
  std::string bus_id;  // in lower case
  GpuState state = GpuState::unknown;
  std::optional<int> index;  // as in nvidia-smi
  std::string serial;
  std::string vbios;
  std::optional<std::uint64_t> uncorrected;  // ECC errors since the last reset
  std::optional<Repair> repair;
  std::optional<Recovery> recovery;
  NvLinks nvlinks;
  FabricState fabric = FabricState::absent;
  bool has_mig = false;
  bool changes_mig = false;  // at its next reset
  std::optional<std::vector<GpuHolder>> holders;
  GpuCounters counters;
  std::optional<std::vector<int>> xids;  // since the doctor first looked
  DDPDOCTOR_FIELDS(bus_id, state, index, serial, vbios, uncorrected, repair, recovery, nvlinks, fabric, has_mig,
                   changes_mig, holders, counters, xids)

  bool is_held() const { return holders && !holders->empty(); }
};

struct HealthView {
  std::optional<Driver> nvml;  // none where it was not asked
  std::string error;
  bool is_mismatched = false;  // with the kernel's module
  std::vector<GpuHealth> gpus;
  Duration watched{};  // since the first look
  DDPDOCTOR_FIELDS(nvml, error, is_mismatched, gpus, watched)
};

// Samples of a GPU while it multiplied. A figure is 0 where NVML would not say.
struct GpuLoad {
  int samples = 0;
  int megahertz = 0;  // the least
  int celsius = 0;    // the most, as are the next three
  int watts = 0;
  int pcie_lanes = 0;
  int pcie_generation = 0;
  int power_limit = 0;  // in watts
  int default_power_limit = 0;
  // The samples in which each lowered the clock.
  int too_hot = 0;
  int power_brake = 0;  // or another slowdown by the hardware
  int power_cap = 0;
  int clock_setting = 0;
  DDPDOCTOR_FIELDS(samples, megahertz, celsius, watts, pcie_lanes, pcie_generation, power_limit, default_power_limit,
                   too_hot, power_brake, power_cap, clock_setting)

  // A reason can flash for a moment while the clock changes.
  bool lasts(int reason) const { return reason >= 3 && reason >= samples / 2; }
};

}  // namespace ddpdoctor
