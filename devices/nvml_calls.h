// The part of NVML's interface that we use.
#pragma once

#include <array>
#include <cstdint>

#include "devices/symbol.h"

namespace ddpdoctor::nvml {

struct Device;
struct EventSet;

using Result = int;
constexpr Result success = 0;
constexpr Result not_supported = 3;
constexpr Result insufficient_power = 8;
constexpr Result gpu_is_lost = 15;
constexpr Result reset_required = 16;
constexpr Result version_mismatch = 18;

struct Process {
  unsigned pid;
  std::uint64_t memory;  // all ones where it is unknown
  std::array<unsigned, 2> instances;
};

struct Field {
  unsigned id;
  unsigned link;
  std::array<std::int64_t, 2> times;
  int type;
  Result result;
  std::uint64_t value;  // a union, of which only the type's bytes are set
};
constexpr int unsigned_type = 1;
constexpr int signed_type = 5;
constexpr int short_type = 6;

constexpr unsigned total_crc_field = 38;
constexpr unsigned total_replay_field = 52;
constexpr unsigned total_recovery_field = 59;
constexpr unsigned nvlink_count_field = 91;
constexpr unsigned nvlink_replay_field = 161;
constexpr unsigned nvlink_recovery_field = 162;
constexpr unsigned nvlink_crc_field = 163;
constexpr unsigned nvlink_state_field = 165;  // 0 is inactive. A link that is asleep has another value
constexpr unsigned nvlink5_recovery_field = 215;
constexpr unsigned recovery_action_field = 230;

constexpr unsigned most_nvlinks = 36;
constexpr int nvlink_to_switch = 2;

constexpr std::uint64_t reset_action = 1;
constexpr std::uint64_t reboot_action = 2;
constexpr std::uint64_t drain_and_reset_action = 4;
constexpr std::uint64_t bus_reset_action = 6;
constexpr std::uint64_t system_reboot_action = 7;

struct Fabric {
  unsigned version = sizeof(Fabric) | (2U << 24U);
  std::array<unsigned char, 16> cluster{};
  Result status = success;
  unsigned clique = 0;
  unsigned char state = 0;  // 0 where there is no fabric
  unsigned health = 0;
};
constexpr unsigned char fabric_completed = 3;
constexpr unsigned bandwidth_mask = 3;
constexpr unsigned bandwidth_degraded = 1;
constexpr unsigned route_mask = 0x30;
constexpr unsigned route_unhealthy = 0x10;
constexpr unsigned configuration_mask = 0xf00;
constexpr unsigned configuration_correct = 0x100;  // greater values say what is wrong

struct Pci {
  std::array<char, 16> old_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  std::array<unsigned, 2> ids;
  std::array<char, 32> bus_id;
};

struct Event {
  Device* device;
  std::uint64_t type;
  std::uint64_t xid;
  std::array<unsigned, 2> instances;
};
constexpr std::uint64_t xid_event = 8;

constexpr int corrected_errors = 0;
constexpr int uncorrected_errors = 1;
constexpr int since_reset = 0;
constexpr int sm_clock = 1;
constexpr int die_sensor = 0;

// Reasons for a lower clock.
constexpr std::uint64_t clock_setting = 0x2;
constexpr std::uint64_t power_cap = 0x4;
constexpr std::uint64_t hardware_slowdown = 0x8;
constexpr std::uint64_t software_thermal = 0x20;
constexpr std::uint64_t hardware_thermal = 0x40;
constexpr std::uint64_t power_brake = 0x80;

using Number = NvidiaCall<Device*, unsigned*>;
using Processes = NvidiaCall<Device*, unsigned*, Process*>;
using Text = NvidiaCall<Device*, char*, unsigned>;

constexpr NvidiaCall<> init{"nvmlInit_v2"};
constexpr NvidiaCall<const char*, Device**> device_at{"nvmlDeviceGetHandleByPciBusId_v2"};
constexpr Number index{"nvmlDeviceGetIndex"};
constexpr Text serial{"nvmlDeviceGetSerial"};
constexpr Text vbios{"nvmlDeviceGetVbiosVersion"};
constexpr NvidiaCall<Device*, int, Field*> fields{"nvmlDeviceGetFieldValues"};
constexpr NvidiaCall<Device*, int, int, std::uint64_t*> ecc_errors{"nvmlDeviceGetTotalEccErrors"};
constexpr NvidiaCall<Device*, unsigned*, unsigned*, unsigned*, unsigned*> remapped_rows{"nvmlDeviceGetRemappedRows"};
constexpr Number retirement_is_pending{"nvmlDeviceGetRetiredPagesPendingStatus"};
constexpr NvidiaCall<Device*, unsigned, unsigned*> nvlink_state{"nvmlDeviceGetNvLinkState"};
constexpr NvidiaCall<Device*, unsigned, int*> nvlink_peer_type{"nvmlDeviceGetNvLinkRemoteDeviceType"};
constexpr NvidiaCall<Device*, unsigned, Pci*> nvlink_peer{"nvmlDeviceGetNvLinkRemotePciInfo_v2"};
constexpr NvidiaCall<Device*, Fabric*> fabric{"nvmlDeviceGetGpuFabricInfoV"};
constexpr NvidiaCall<Device*, unsigned*, unsigned*> mig_mode{"nvmlDeviceGetMigMode"};
constexpr Processes processes{"nvmlDeviceGetComputeRunningProcesses_v3"};
constexpr Processes mps_clients{"nvmlDeviceGetMPSComputeRunningProcesses_v3"};
constexpr Processes drawing_processes{"nvmlDeviceGetGraphicsRunningProcesses_v3"};
constexpr Number pcie_replays{"nvmlDeviceGetPcieReplayCounter"};
constexpr Number pcie_lanes{"nvmlDeviceGetCurrPcieLinkWidth"};
constexpr Number pcie_generation{"nvmlDeviceGetCurrPcieLinkGeneration"};
constexpr NvidiaCall<Device*, int, unsigned*> clock{"nvmlDeviceGetClockInfo"};
constexpr NvidiaCall<Device*, std::uint64_t*> clock_reasons{"nvmlDeviceGetCurrentClocksEventReasons"};
constexpr NvidiaCall<Device*, std::uint64_t*> old_clock_reasons{"nvmlDeviceGetCurrentClocksThrottleReasons"};
constexpr NvidiaCall<Device*, int, unsigned*> temperature{"nvmlDeviceGetTemperature"};
constexpr Number milliwatts{"nvmlDeviceGetPowerUsage"};
constexpr Number power_limit{"nvmlDeviceGetEnforcedPowerLimit"};
constexpr Number default_power_limit{"nvmlDeviceGetPowerManagementDefaultLimit"};
constexpr NvidiaCall<EventSet**> new_event_set{"nvmlEventSetCreate"};
constexpr NvidiaCall<Device*, std::uint64_t, EventSet*> register_events{"nvmlDeviceRegisterEvents"};
constexpr NvidiaCall<EventSet*, Event*, unsigned> next_event{"nvmlEventSetWait_v2"};

}  // namespace ddpdoctor::nvml
