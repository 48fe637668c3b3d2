#include "probes/nccl/debug_log.h"

#include <map>
#include <set>

#include <fmt/format.h>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// The rest of each line that has the marker.
std::vector<std::string_view> after_each(std::string_view log, std::string_view marker) {
  std::vector<std::string_view> rests;
  for (auto at = log.find(marker); at != std::string_view::npos; at = log.find(marker)) {
    log.remove_prefix(at + marker.size());
    rests.push_back(log.substr(0, log.find('\n')));
  }
  return rests;
}

using NicNames = std::map<std::string, std::string>;  // by NCCL's number

// " [0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO]". Until 2.23, merged cards have braces.
void read_device_list(std::string_view list, NicNames& names) {
  std::string number;
  bool is_in_braces = false;
  for (auto word : words(list.substr(0, list.find(';')))) {
    if (const auto close = word.find(']'); !is_in_braces && word.starts_with('[') && close != std::string::npos) {
      number = word.substr(1, close - 1);
      word.erase(0, close + 1);
      names[number].clear();
      is_in_braces = word.starts_with("={");
    }
    if (contains(word, ':')) names[number] += (names[number].empty() ? "" : "+") + word.substr(0, word.find(':'));
    if (contains(word, '}')) is_in_braces = false;
  }
}

NicNames nic_names_in(std::string_view log) {
  NicNames names;
  for (const auto list : after_each(log, "NET/IB : Using")) read_device_list(list, names);
  for (const auto rest : after_each(log, "Made virtual device [")) {
    const auto parts = words(rest);
    if (parts.size() > 1 && parts[1].starts_with("name="))
      names[parts[0].substr(0, parts[0].find(']'))] = parts[1].substr(5);
  }
  // A card's second way to the GPUs has a name of its own.
  for (auto& [number, name] : names) replace_all(name, "_dma", "");
  return names;
}

Nvls nvls_in(std::string_view log) {
  const auto has = [&](std::string_view text) { return log.find(text) != std::string_view::npos; };
  return has("Failed to bind NVLink SHARP")               ? Nvls::unbound
         : has("NVLS multicast support is available")     ? Nvls::available
         : has("NVLS multicast support is not available") ? Nvls::unavailable
                                                          : Nvls::unknown;
}

}  // namespace

void capture_nccl_log() {
  change_process_environment({{"NCCL_DEBUG", "INFO"},
                              {"NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,NET,P2P,SHM"},
                              {"NCCL_DEBUG_FILE", ""},
                              {"NCCL_RAS_ENABLE", "0"}});
}

std::optional<NetDevice> bootstrap_in(std::string_view log, const std::vector<ListedAddress>& listed) {
  for (const auto* marker : {"Bootstrap: Using ", "Bootstrap : Using "}) {
    for (auto rest : after_each(log, marker)) {
      if (rest.starts_with("[0]")) rest.remove_prefix(3);
      // Names and addresses both may hold colons, so the text is matched, not split.
      const auto* named = first_where(listed, [&](const ListedAddress& each) {
        const auto text = fmt::format("{}:{}", each.interface, each.own.address.text());
        return rest.starts_with(text + "<") || rest.starts_with(text + "%");
      });
      if (named != nullptr) return NetDevice{named->interface, named->own.address};
    }
  }
  return std::nullopt;
}

Strings transports_in(std::string_view log) {
  constexpr std::size_t longest_name = 32;
  Strings names;
  for (const auto rest : after_each(log, " via ")) {
    const auto parts = split(rest, '/');
    if (parts.front() == "P2P") add_unique<std::string>(names, "P2P");
    if (parts.front() == "SHM" || rest.starts_with("direct shared memory")) add_unique<std::string>(names, "SHM");
    if (parts.front() == "NET" && parts.size() > 1) {
      add_unique(names, parts[1] == "Socket" ? "sockets" : parts[1].substr(0, longest_name));
    }
  }
  return names;
}

RankRoutes routes_in(std::string_view log) {
  constexpr std::size_t longest_name = 128;
  const auto names = nic_names_in(log);
  RankRoutes routes{.nvls = nvls_in(log)};
  // "IB/3/GDRDMA", or through the GPU of rank 5, "IB/3(5)/GDRDMA".
  for (const auto rest : after_each(log, " via NET/")) {
    const auto parts = split(trim(rest), '/');
    if (parts.size() < 2 || parts[0] == "Socket" || !all_digits(parts[1])) continue;
    const bool is_named = is_over_verbs(parts[0]) && names.contains(parts[1]);
    const auto name = (is_named ? names.at(parts[1]) : parts[0] + "/" + parts[1]).substr(0, longest_name);
    auto* nic = first_where(routes.nics, [&](const NicUse& each) { return each.name == name; });
    if (nic == nullptr && routes.nics.size() == limits::rdma_ports) continue;
    if (nic == nullptr) nic = &routes.nics.emplace_back(NicUse{name});
    // Older GPUs only receive by it.
    nic->is_direct = nic->is_direct || (parts.size() > 2 && parts[2].starts_with("GDRDMA"));
  }
  return routes;
}

Strings warnings_in(std::string_view log) {
  constexpr std::size_t most = 12;
  constexpr std::size_t longest = 300;
  Strings warnings;
  std::set<std::string> shapes;
  for (const auto rest : after_each(log, "NCCL WARN ")) {
    const std::string warning(trim(rest.substr(0, longest)));
    auto shape = warning;
    std::erase_if(shape, [](char c) { return c >= '0' && c <= '9'; });
    if (warnings.size() < most && shapes.insert(shape).second) warnings.push_back(warning);
  }
  return warnings;
}

}  // namespace ddpdoctor
