#include "devices/nvml_library.h"

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

constexpr nvml::Result no_such_function = -1;

bool is_mps_server(unsigned pid) {
  return read_file(fmt::format("/proc/{}/comm", pid)).value_or("").starts_with("nvidia-cuda-mps");
}

}  // namespace

template <class... Parameters, class... Arguments>
nvml::Result ManagedGpu::call(NvidiaCall<Parameters...> function, Arguments... arguments) {
  auto* found = function.if_in(library_);
  return found != nullptr ? found(arguments...) : no_such_function;
}

template <class Function, class... Arguments>
bool ManagedGpu::ask(Function function, Arguments... arguments) {
  if (device_ == nullptr) return false;
  const auto result = call(function, device_, arguments...);
  note(result);
  return result == nvml::success;
}

// Any call can be the one that says so.
void ManagedGpu::note(nvml::Result result) {
  if (result == nvml::gpu_is_lost) state_ = GpuState::lost;
  if (result == nvml::insufficient_power) state_ = GpuState::unpowered;
  if (result == nvml::reset_required && state_ != GpuState::lost) state_ = GpuState::needs_reset;
}

// The library counts its users, and is left to the end of the process.
ManagedGpu::ManagedGpu(const std::string& bus_id) : bus_id_(lower_case(bus_id)) {
  if (const auto result = call(nvml::init); result != nvml::success) throw NvmlError(result);
  nvml::Device* device = nullptr;
  const auto result = call(nvml::device_at, bus_id.c_str(), &device);
  if (result == nvml::success) std::tie(device_, state_) = std::pair(device, GpuState::answers);
  note(result);
}

std::optional<unsigned> ManagedGpu::number(nvml::Number function) {
  unsigned value = 0;
  return ask(function, &value) ? std::optional(value) : std::nullopt;
}

std::string ManagedGpu::text(nvml::Text function) {
  constexpr unsigned longest = 63;
  std::array<char, longest + 1> value{};
  return ask(function, value.data(), longest) ? value.data() : "";
}

std::optional<std::uint64_t> ManagedGpu::field(unsigned id, unsigned link) {
  nvml::Field entry{.id = id, .link = link, .result = no_such_function};
  if (!ask(nvml::fields, 1, &entry)) return std::nullopt;
  note(entry.result);
  if (entry.result != nvml::success) return std::nullopt;
  if (entry.type == nvml::short_type) return entry.value & UINT16_MAX;
  return is_one_of(entry.type, {nvml::unsigned_type, nvml::signed_type}) ? entry.value & UINT32_MAX : entry.value;
}

std::optional<std::uint64_t> ManagedGpu::ecc_errors(int kind) {
  std::uint64_t count = 0;
  return ask(nvml::ecc_errors, kind, nvml::since_reset, &count) ? std::optional(count) : std::nullopt;
}

// The counts are of repairs that worked.
std::optional<Repair> ManagedGpu::repair() {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned is_pending = 0;
  unsigned has_failed = 0;
  if (!ask(nvml::remapped_rows, &corrected, &uncorrected, &is_pending, &has_failed) &&
      !ask(nvml::retirement_is_pending, &is_pending))
    return std::nullopt;
  return has_failed != 0 ? Repair::failed : is_pending != 0 ? Repair::pending : Repair::none;
}

std::optional<Recovery> ManagedGpu::recovery() {
  const auto action = field(nvml::recovery_action_field);
  if (!action) return std::nullopt;
  if (is_one_of(*action, {nvml::reset_action, nvml::drain_and_reset_action})) return Recovery::reset;
  // A reboot resets the bus too, and every site knows how.
  if (is_one_of(*action, {nvml::reboot_action, nvml::bus_reset_action, nvml::system_reboot_action}))
    return Recovery::reboot;
  return action == 0U ? Recovery::none : Recovery::other;
}

FabricState ManagedGpu::fabric() {
  nvml::Fabric info;
  if (!ask(nvml::fabric, &info) || info.state == 0) return FabricState::absent;
  if (info.state != nvml::fabric_completed) return FabricState::starting;
  if (info.status == nvml::not_supported) return FabricState::absent;
  if (info.status != nvml::success || (info.health & nvml::configuration_mask) > nvml::configuration_correct)
    return FabricState::failed;
  const bool is_degraded = (info.health & nvml::bandwidth_mask) == nvml::bandwidth_degraded ||
                           (info.health & nvml::route_mask) == nvml::route_unhealthy;
  return is_degraded ? FabricState::degraded : FabricState::ready;
}

// From Hopper on, NCCL too goes by the field.
std::optional<bool> ManagedGpu::is_up(unsigned link) {
  if (const auto state = field(nvml::nvlink_state_field, link)) return state != 0U;
  unsigned is_active = 0;
  return ask(nvml::nvlink_state, link, &is_active) ? std::optional(is_active != 0) : std::nullopt;
}

unsigned ManagedGpu::link_count() {
  return static_cast<unsigned>(
      std::min<std::uint64_t>(field(nvml::nvlink_count_field).value_or(nvml::most_nvlinks), nvml::most_nvlinks));
}

NvLinks ManagedGpu::nvlinks() {
  NvLinks links;
  for (unsigned link = 0, count = link_count(); link < count; ++link) {
    const auto state = is_up(link);
    if (state == false) links.down.push_back(static_cast<int>(link));
    if (state != true) continue;
    ++links.up;
    int type = 0;
    links.lead_to_a_switch =
        links.lead_to_a_switch || (ask(nvml::nvlink_peer_type, link, &type) && type == nvml::nvlink_to_switch);
    if (nvml::Pci peer{}; !links.lead_to_a_switch && ask(nvml::nvlink_peer, link, &peer))
      links.peers.push_back(fmt::format("{:04x}:{:02x}:{:02x}.0", peer.domain, peer.bus, peer.device));
  }
  return links;
}

// Each generation has some of these fields: for each link, or for all together.
GpuCounters ManagedGpu::counters() {
  const unsigned count = link_count();
  const auto sum_of = [&](std::initializer_list<unsigned> ids, unsigned links) {
    std::optional<std::uint64_t> sum;
    for (const unsigned id : ids) {
      for (unsigned link = 0; link < links; ++link) {
        if (const auto value = field(id, link)) sum = sum.value_or(0) + *value;
      }
    }
    return sum;
  };
  const auto replays = sum_of({nvml::nvlink_replay_field, nvml::nvlink_crc_field}, count);
  const auto recoveries = sum_of({nvml::nvlink_recovery_field, nvml::nvlink5_recovery_field}, count);
  return {ecc_errors(nvml::corrected_errors), number(nvml::pcie_replays),
          replays ? replays : sum_of({nvml::total_replay_field, nvml::total_crc_field}, 1),
          recoveries ? recoveries : sum_of({nvml::total_recovery_field}, 1)};
}

std::optional<std::vector<nvml::Process>> ManagedGpu::list(nvml::Processes function) {
  std::vector<nvml::Process> processes(limits::processes);
  auto count = static_cast<unsigned>(processes.size());
  if (!ask(function, &count, processes.data())) return std::nullopt;
  processes.resize(std::min<std::size_t>(count, processes.size()));
  return processes;
}

std::optional<std::vector<GpuHolder>> ManagedGpu::holders() {
  constexpr Bytes of_a_desktop = Bytes{1} << 30U;
  // It would list those of the other instances too.
  if (unsigned current = 0, pending = 0; ask(nvml::mig_mode, &current, &pending) && current != 0) return std::nullopt;
  auto processes = list(nvml::processes);
  if (!processes) return std::nullopt;
  std::vector<GpuHolder> found;
  if (processes->empty()) return found;
  append(*processes, list(nvml::mps_clients).value_or(std::vector<nvml::Process>{}));
  const auto drawing = list(nvml::drawing_processes).value_or(std::vector<nvml::Process>{});
  for (const auto& process : *processes) {
    const GpuHolder holder{static_cast<int>(process.pid), "", process.memory == UINT64_MAX ? 0 : process.memory};
    const bool is_a_desktops =
        holder.memory < of_a_desktop && std::ranges::count(drawing, process.pid, &nvml::Process::pid) > 0;
    const bool is_new = std::ranges::count(found, holder.pid, &GpuHolder::pid) == 0;
    if (is_new && !is_a_desktops && !is_mps_server(process.pid) && found.size() < limits::gpu_holders)
      found.push_back(holder);
  }
  return found;
}

void ManagedGpu::watch_events() {
  if (call(nvml::new_event_set, &events_) == nvml::success && ask(nvml::register_events, nvml::xid_event, events_))
    xids_.emplace();
}

void ManagedGpu::take_events() {
  constexpr int most_events = 4096;  // a sick GPU can raise them without end
  nvml::Event event{};
  for (int taken = 0; xids_ && taken < most_events && call(nvml::next_event, events_, &event, 0U) == nvml::success;
       ++taken) {
    if (event.type == nvml::xid_event) add_unique(*xids_, static_cast<int>(event.xid));
  }
}

GpuHealth ManagedGpu::health(bool reads_counters) {
  take_events();
  GpuHealth health{.bus_id = bus_id_,
                   .serial = text(nvml::serial),
                   .vbios = text(nvml::vbios),
                   .uncorrected = ecc_errors(nvml::uncorrected_errors),
                   .repair = repair(),
                   .recovery = recovery(),
                   .nvlinks = nvlinks(),
                   .fabric = fabric(),
                   .holders = holders(),
                   .counters = reads_counters ? counters() : GpuCounters{},
                   .xids = xids_};
  if (const auto index = number(nvml::index)) health.index = static_cast<int>(*index);
  if (unsigned current = 0, pending = 0; ask(nvml::mig_mode, &current, &pending))
    std::tie(health.has_mig, health.changes_mig) = std::pair(current != 0, current != pending);
  health.state = state_;
  return health;
}

void ManagedGpu::sample(GpuLoad& load) {
  const auto keep_most = [](int& most, unsigned value) { most = std::max(most, static_cast<int>(value)); };
  const auto watts = [&](nvml::Number function) { return number(function).value_or(0) / 1000; };
  ++load.samples;
  if (unsigned megahertz = 0; ask(nvml::clock, nvml::sm_clock, &megahertz))
    load.megahertz = std::min(static_cast<int>(megahertz), load.megahertz > 0 ? load.megahertz : INT32_MAX);
  if (unsigned celsius = 0; ask(nvml::temperature, nvml::die_sensor, &celsius)) keep_most(load.celsius, celsius);
  keep_most(load.watts, watts(nvml::milliwatts));
  keep_most(load.power_limit, watts(nvml::power_limit));
  keep_most(load.default_power_limit, watts(nvml::default_power_limit));
  keep_most(load.pcie_lanes, number(nvml::pcie_lanes).value_or(0));
  keep_most(load.pcie_generation, number(nvml::pcie_generation).value_or(0));
  std::uint64_t reasons = 0;
  if (!ask(nvml::clock_reasons, &reasons) && !ask(nvml::old_clock_reasons, &reasons)) return;
  const auto has = [&](std::uint64_t reason) { return (reasons & reason) != 0; };
  // The general bit comes with either of the particular ones.
  const bool is_unexplained = has(nvml::hardware_slowdown) && !has(nvml::hardware_thermal);
  load.too_hot += has(nvml::software_thermal | nvml::hardware_thermal) ? 1 : 0;
  load.power_brake += has(nvml::power_brake) || is_unexplained ? 1 : 0;
  load.power_cap += has(nvml::power_cap) ? 1 : 0;
  load.clock_setting += has(nvml::clock_setting) ? 1 : 0;
}

}  // namespace ddpdoctor
