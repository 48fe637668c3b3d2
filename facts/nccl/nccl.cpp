#include "facts/nccl/nccl.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

std::string NcclVersion::text() const {
  const int major = code < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

std::int64_t NcclSettings::number(const std::string& name, std::int64_t otherwise) const {
  const auto digits = text(name);
  errno = 0;
  const auto value = std::strtoll(digits.c_str(), nullptr, 0);
  return digits.empty() || errno != 0 ? otherwise : value;
}

bool NcclSettings::has_no_p2p() const {
  return number("NCCL_P2P_DISABLE") == 1 || is_one_of<std::string>(text("NCCL_P2P_LEVEL"), {"LOC", "0"});
}

std::string NcclSettings::describe(const std::string& name) const {
  if (!has(name)) return "no " + name;
  const auto& [value, file, line] = values.at(name);
  return fmt::format("{}={}{}", name, shown(value), file.empty() ? "" : fmt::format(" in {}:{}", file, line));
}

const Strings& nccl_variables() {
  static const Strings names = words(
      "NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY NCCL_COMM_ID NCCL_CONF_FILE NCCL_HOSTID NCCL_NET NCCL_P2P_DISABLE "
      "NCCL_SHM_DISABLE NCCL_IB_DISABLE NCCL_IB_HCA NCCL_IB_GID_INDEX NCCL_IB_ADDR_FAMILY NCCL_IB_ADDR_RANGE "
      "NCCL_IB_ROCE_VERSION_NUM NCCL_IB_PKEY NCCL_IB_SL NCCL_IB_TC NCCL_MULTI_RANK_GPU_ENABLE "
      "NCCL_P2P_LEVEL NCCL_NVLS_ENABLE NCCL_NET_GDR_LEVEL");
  return names;
}

bool is_permitted(const Changes& changes) {
  // NCCL copies each entry of a list into 64 bytes without looking at its length.
  const auto is_short = [](const std::string& entry) { return entry.size() < 32; };
  return std::ranges::all_of(changes, [&](const auto& change) {
    const auto& [name, value] = change;
    const bool names_a_place = name == "NCCL_CONF_FILE" || name == "NCCL_COMM_ID";
    return contains(nccl_variables(), name) && (!value || (!names_a_place && value->size() <= limits::setting_length &&
                                                           std::ranges::all_of(split(*value, ','), is_short)));
  });
}

}  // namespace ddpdoctor
