// Which interfaces NCCL takes, worked out from its settings.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "facts/nccl/nccl.h"

namespace ddpdoctor {

// The grammar of NCCL_SOCKET_IFNAME and NCCL_IB_HCA: [^][=]name[:port],... Names are prefixes unless there is a `=`.
class NcclNameList {
 public:
  NcclNameList(std::string_view text, std::size_t most_entries);

  bool admits(std::string_view name, std::optional<int> port = std::nullopt) const;

 private:
  struct Entry {
    std::string name;
    std::optional<int> port;
  };

  bool excludes_ = false;
  bool is_exact_ = false;
  std::vector<Entry> entries_;
};

// One entry of getifaddrs.
struct ListedAddress {
  std::string interface;
  InterfaceAddress own;
  bool running = false;
};

struct NcclChoice {
  std::optional<NetDevice> bootstrap;
  std::vector<NetDevice> sockets;
};

// `comm_id` is the address that NCCL_COMM_ID names, if it names one.
NcclChoice choose_as_nccl(const std::vector<ListedAddress>& listed, const NcclSettings& settings,
                          const std::optional<IpAddress>& comm_id, NcclVersion version);

// The value of NCCL_SOCKET_IFNAME that selects these devices and no others.
std::string nccl_ifname_value(const Host& host, const std::vector<NetDevice>& devices);

}  // namespace ddpdoctor
