#include "probes/nccl/debug_log.h"

#include <fmt/format.h>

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

}  // namespace

void capture_nccl_log() {
  change_process_environment(
      {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,NET,P2P,SHM"}, {"NCCL_DEBUG_FILE", ""}});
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

Strings warnings_in(std::string_view log) {
  constexpr std::size_t most = 3;
  constexpr std::size_t longest = 300;
  Strings warnings;
  for (const auto rest : after_each(log, "NCCL WARN ")) {
    if (warnings.size() < most) add_unique(warnings, std::string(trim(rest.substr(0, longest))));
  }
  return warnings;
}

}  // namespace ddpdoctor
