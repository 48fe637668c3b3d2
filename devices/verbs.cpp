#include "devices/verbs.h"

#include <cstdlib>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(::ibv_get_device_list(&count_), ::ibv_free_device_list) {}

  std::span<ibv_device*> devices() const { return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0}; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

Owned<ibv_context> open_device(const std::string& name) {
  const DeviceList list;
  for (auto* device : list.devices()) {
    if (name == ::ibv_get_device_name(device))
      return owned(::ibv_open_device(device), ::ibv_close_device, "ibv_open_device");
  }
  throw VerbsError("ibv_get_device_list", ENODEV);
}

std::string port_file(const RdmaPort& port, std::string_view name) {
  return read_file(fmt::format("/sys/class/infiniband/{}/ports/{}/{}", port.device, port.number, name)).value_or("");
}

// Sysfs has "100 Gb/sec (4X EDR)", also for speeds that are newer than the library's codes.
Rate stated_rate(const RdmaPort& port) {
  return Rate::from_megabits(1000 * std::strtod(port_file(port, "rate").c_str(), nullptr));
}

// As NCCL reads them. ibv_query_gid_ex would give the type too, but the libibverbs of older systems lacks it.
std::vector<Gid> gids_of(ibv_context* context, const RdmaPort& port, int table_length) {
  std::vector<Gid> gids;
  for (int index = 0; index < table_length && gids.size() < limits::gids; ++index) {
    ibv_gid gid{};
    if (::ibv_query_gid(context, static_cast<std::uint8_t>(port.number), index, &gid) != 0 ||
        gid.global.interface_id == 0)
      continue;
    const bool is_v2 = port_file(port, fmt::format("gid_attrs/types/{}", index)).starts_with("RoCE v2");
    gids.push_back({index, IpAddress::from_ipv6_bytes(gid.raw), port.link != LinkLayer::ethernet ? 0 : is_v2 ? 2 : 1});
  }
  return gids;
}

}  // namespace

Strings verbs_device_names() {
  const DeviceList list;
  Strings names;
  for (auto* device : list.devices()) names.emplace_back(::ibv_get_device_name(device));
  return names;
}

VerbsDevice::VerbsDevice(const std::string& name)
    : context_(open_device(name)), domain_(owned(::ibv_alloc_pd(context()), ::ibv_dealloc_pd, "ibv_alloc_pd")) {}

std::vector<RdmaPort> VerbsDevice::ports() const {
  ibv_device_attr device{};
  if (const int error = ::ibv_query_device(context(), &device); error != 0) throw VerbsError("ibv_query_device", error);
  std::vector<RdmaPort> ports;
  for (int number = 1; number <= int{device.phys_port_cnt}; ++number) {
    ibv_port_attr state{};  // NOLINT(bugprone-invalid-enum-default-initialization): the call fills it
    if (const int error = ibv_query_port(context(), static_cast<std::uint8_t>(number), &state); error != 0) {
      throw VerbsError("ibv_query_port", error);
    }
    auto& port =
        ports.emplace_back(RdmaPort{.device = ::ibv_get_device_name(context_->device),
                                    .number = number,
                                    .state = ::ibv_port_state_str(state.state),
                                    .link = state.link_layer == IBV_LINK_LAYER_ETHERNET     ? LinkLayer::ethernet
                                            : state.link_layer == IBV_LINK_LAYER_INFINIBAND ? LinkLayer::infiniband
                                                                                            : LinkLayer::other,
                                    .mtu = 128 << state.active_mtu,
                                    .lid = state.lid});
    port.gids = gids_of(context(), port, state.gid_tbl_len);
    port.rate = stated_rate(port);
  }
  return ports;
}

Owned<ibv_mr> VerbsDevice::register_memory(std::span<std::byte> bytes) const {
  // As NCCL does. Some hosts get half the rate with strict ordering, and a driver that lacks the choice ignores it.
  constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING;
  return owned(ibv_reg_mr(domain(), bytes.data(), bytes.size(), access), ::ibv_dereg_mr, "ibv_reg_mr");
}

}  // namespace ddpdoctor
