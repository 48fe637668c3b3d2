// It compiles only if our declarations of NVML are those of NVIDIA's header.
#include <nvml.h>

#include "devices/nvml_calls.h"
#include "tests/doubles/header_check.h"

namespace ddpdoctor {

SAME_TYPE(nvml::Device*, nvmlDevice_t);
SAME_TYPE(nvml::EventSet*, nvmlEventSet_t);
// The call takes whichever version the structure names.
SAME_TYPE(nvml::Fabric, nvmlGpuFabricInfoV_t);
static_assert(sizeof(nvml::Fabric) == sizeof(nvmlGpuFabricInfo_v2_t));

}  // namespace ddpdoctor

namespace ddpdoctor::nvml {
namespace {

// The old names serve old drivers.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SAME_CALL(init, nvmlInit_v2);
SAME_CALL(device_at, nvmlDeviceGetHandleByPciBusId_v2);
SAME_CALL(index, nvmlDeviceGetIndex);
SAME_CALL(serial, nvmlDeviceGetSerial);
SAME_CALL(vbios, nvmlDeviceGetVbiosVersion);
SAME_CALL(fields, nvmlDeviceGetFieldValues);
SAME_CALL(ecc_errors, nvmlDeviceGetTotalEccErrors);
SAME_CALL(remapped_rows, nvmlDeviceGetRemappedRows);
SAME_CALL(retirement_is_pending, nvmlDeviceGetRetiredPagesPendingStatus);
SAME_CALL(nvlink_state, nvmlDeviceGetNvLinkState);
SAME_CALL(nvlink_peer_type, nvmlDeviceGetNvLinkRemoteDeviceType);
SAME_CALL(nvlink_peer, nvmlDeviceGetNvLinkRemotePciInfo_v2);
SAME_CALL(fabric, nvmlDeviceGetGpuFabricInfoV);
SAME_CALL(mig_mode, nvmlDeviceGetMigMode);
SAME_CALL(processes, nvmlDeviceGetComputeRunningProcesses_v3);
SAME_CALL(mps_clients, nvmlDeviceGetMPSComputeRunningProcesses_v3);
SAME_CALL(drawing_processes, nvmlDeviceGetGraphicsRunningProcesses_v3);
SAME_CALL(pcie_replays, nvmlDeviceGetPcieReplayCounter);
SAME_CALL(pcie_lanes, nvmlDeviceGetCurrPcieLinkWidth);
SAME_CALL(pcie_generation, nvmlDeviceGetCurrPcieLinkGeneration);
SAME_CALL(clock, nvmlDeviceGetClockInfo);
SAME_CALL(clock_reasons, nvmlDeviceGetCurrentClocksEventReasons);
SAME_CALL(old_clock_reasons, nvmlDeviceGetCurrentClocksThrottleReasons);
SAME_CALL(temperature, nvmlDeviceGetTemperature);
SAME_CALL(milliwatts, nvmlDeviceGetPowerUsage);
SAME_CALL(power_limit, nvmlDeviceGetEnforcedPowerLimit);
SAME_CALL(default_power_limit, nvmlDeviceGetPowerManagementDefaultLimit);
SAME_CALL(new_event_set, nvmlEventSetCreate);
SAME_CALL(register_events, nvmlDeviceRegisterEvents);
SAME_CALL(next_event, nvmlEventSetWait_v2);

SAME_PLACE(Process, pid, nvmlProcessInfo_t, pid);
SAME_PLACE(Process, memory, nvmlProcessInfo_t, usedGpuMemory);
SAME_PLACE(Field, id, nvmlFieldValue_t, fieldId);
SAME_PLACE(Field, link, nvmlFieldValue_t, scopeId);
SAME_PLACE(Field, type, nvmlFieldValue_t, valueType);
SAME_PLACE(Field, result, nvmlFieldValue_t, nvmlReturn);
SAME_PLACE(Field, value, nvmlFieldValue_t, value);
SAME_PLACE(Fabric, status, nvmlGpuFabricInfo_v2_t, status);
SAME_PLACE(Fabric, state, nvmlGpuFabricInfo_v2_t, state);
SAME_PLACE(Fabric, health, nvmlGpuFabricInfo_v2_t, healthMask);
SAME_PLACE(Pci, domain, nvmlPciInfo_t, domain);
SAME_PLACE(Pci, bus, nvmlPciInfo_t, bus);
SAME_PLACE(Pci, device, nvmlPciInfo_t, device);
SAME_PLACE(Event, type, nvmlEventData_t, eventType);
SAME_PLACE(Event, xid, nvmlEventData_t, eventData);

static_assert(is_equal(success, NVML_SUCCESS));
static_assert(is_equal(insufficient_power, NVML_ERROR_INSUFFICIENT_POWER));
static_assert(is_equal(gpu_is_lost, NVML_ERROR_GPU_IS_LOST));
static_assert(is_equal(reset_required, NVML_ERROR_RESET_REQUIRED));
static_assert(is_equal(version_mismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH));
static_assert(is_equal(unsigned_type, NVML_VALUE_TYPE_UNSIGNED_INT));
static_assert(is_equal(signed_type, NVML_VALUE_TYPE_SIGNED_INT));
static_assert(is_equal(short_type, NVML_VALUE_TYPE_UNSIGNED_SHORT));
static_assert(is_equal(nvlink_count_field, NVML_FI_DEV_NVLINK_LINK_COUNT));
static_assert(is_equal(nvlink_replay_field, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY));
static_assert(is_equal(nvlink_recovery_field, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY));
static_assert(is_equal(nvlink_crc_field, NVML_FI_DEV_NVLINK_ERROR_DL_CRC));
static_assert(is_equal(nvlink_state_field, NVML_FI_DEV_NVLINK_GET_STATE));
static_assert(is_equal(nvlink5_recovery_field, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS));
static_assert(is_equal(recovery_action_field, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION));
static_assert(is_equal(most_nvlinks, NVML_NVLINK_MAX_LINKS));
static_assert(is_equal(nvlink_to_switch, NVML_NVLINK_DEVICE_TYPE_SWITCH));
static_assert(is_equal(reset_action, NVML_GPU_RECOVERY_ACTION_GPU_RESET));
static_assert(is_equal(reboot_action, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT));
static_assert(is_equal(drain_and_reset_action, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET));
static_assert(is_equal(bus_reset_action, NVML_GPU_RECOVERY_ACTION_BUS_RESET));
static_assert(is_equal(system_reboot_action, NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT));
static_assert(is_equal(Fabric{}.version, nvmlGpuFabricInfo_v2));
static_assert(is_equal(fabric_completed, NVML_GPU_FABRIC_STATE_COMPLETED));
static_assert(is_equal(bandwidth_mask,
                       NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW));
static_assert(is_equal(bandwidth_degraded, NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE));
static_assert(is_equal(not_supported, NVML_ERROR_NOT_SUPPORTED));
static_assert(is_equal(total_crc_field, NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL));
static_assert(is_equal(total_replay_field, NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL));
static_assert(is_equal(total_recovery_field, NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL));
static_assert(is_equal(route_mask, NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY
                                       << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY));
static_assert(is_equal(route_unhealthy, NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE
                                            << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY));
static_assert(is_equal(configuration_mask, NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION
                                               << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION));
static_assert(is_equal(configuration_correct, NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE
                                                  << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION));
static_assert(is_equal(xid_event, nvmlEventTypeXidCriticalError));
static_assert(is_equal(corrected_errors, NVML_MEMORY_ERROR_TYPE_CORRECTED));
static_assert(is_equal(uncorrected_errors, NVML_MEMORY_ERROR_TYPE_UNCORRECTED));
static_assert(is_equal(since_reset, NVML_VOLATILE_ECC));
static_assert(is_equal(sm_clock, NVML_CLOCK_SM));
static_assert(is_equal(die_sensor, NVML_TEMPERATURE_GPU));
static_assert(is_equal(clock_setting, nvmlClocksEventReasonApplicationsClocksSetting));
static_assert(is_equal(power_cap, nvmlClocksEventReasonSwPowerCap));
static_assert(is_equal(hardware_slowdown, nvmlClocksThrottleReasonHwSlowdown));
static_assert(is_equal(software_thermal, nvmlClocksEventReasonSwThermalSlowdown));
static_assert(is_equal(hardware_thermal, nvmlClocksThrottleReasonHwThermalSlowdown));
static_assert(is_equal(power_brake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown));
static_assert(NVML_NVLINK_STATE_INACTIVE == 0 && NVML_GPU_FABRIC_STATE_NOT_SUPPORTED == 0 &&
              NVML_GPU_RECOVERY_ACTION_NONE == 0);

}  // namespace
}  // namespace ddpdoctor::nvml
