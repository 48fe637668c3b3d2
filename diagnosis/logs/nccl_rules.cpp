// What NCCL_DEBUG=INFO says about each host.
#include <functional>

#include <fmt/format.h>

#include "diagnosis/blame.h"
#include "diagnosis/logs/rules.h"
#include "facts/host/host.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

using Hosts = std::vector<NcclHost>;

Case naming(Code code, const Hosts& hosts, const std::string& source, std::string_view what, std::string_view advice) {
  Case found{.finding = {.code = code, .fix = {.text = std::string(advice)}}};
  for (const auto& host : hosts) {
    found.finding.nodes.push_back(host.name);
    if (host.sources.contains(source)) found.lines.push_back(host.sources.at(source));
  }
  found.finding.summary = fmt::format(fmt::runtime(what), host_list(found.finding.nodes));
  return found;
}

template <class Aspect>
Hosts odd_ones(const Hosts& hosts, const Aspect& aspect_of, const std::string& preferred = "") {
  std::vector<std::optional<std::string>> aspects;
  for (const auto& host : hosts) {
    const std::string aspect = std::invoke(aspect_of, host);
    aspects.push_back(aspect.empty() ? std::nullopt : std::optional(aspect));
  }
  Hosts odd;
  for (const auto i : disagreement(aspects, preferred).dissenters) odd.push_back(hosts[i]);
  return odd;
}

std::string family_of(const NcclHost& host) {
  return host.address.empty() ? "" : host.address.find(':') != std::string::npos ? "IPv6" : "IPv4";
}

}  // namespace

std::vector<NcclHost> nccl_hosts(const JobLog& job) {
  std::map<std::string, NcclHost> by_name;
  for (const auto* line : job.with({Role::nccl_detail})) {
    if (line->speaker.host.empty()) continue;
    auto& host = by_name[line->speaker.host];
    host.name = line->speaker.host;
    for (const auto& [name, field] : {std::pair{"version", &NcclHost::version},
                                      {"interface", &NcclHost::interface},
                                      {"address", &NcclHost::address},
                                      {"transport", &NcclHost::transport}}) {
      // The network that it settles on comes after those that it found.
      if (!line->values.contains(name) || (!(host.*field).empty() && field != &NcclHost::transport)) continue;
      host.*field = line->value(name);
      host.sources[name] = line;
    }
  }
  Hosts hosts;
  for (auto& [name, host] : by_name) hosts.push_back(std::move(host));
  std::ranges::sort(hosts, natural_less, &NcclHost::name);
  return hosts;
}

Cases nccl_cases(const Hosts& hosts) {
  if (hosts.size() < 2) return {};
  constexpr std::string_view name_it =
      "Set NCCL_SOCKET_IFNAME there to the interface of the shared network. ^docker0 is not enough, since it still "
      "allows lo.";
  const auto is_bridge = [](const NcclHost& each) {
    return Interface{.name = each.interface}.is_container_bridge() || each.interface.starts_with("veth");
  };
  const auto on_sockets = those(hosts, [](const NcclHost& each) { return each.transport == "Socket"; });
  const bool some_use_rdma =
      std::ranges::any_of(hosts, [](const NcclHost& each) { return each.transport.starts_with("IB"); });
  Cases cases{naming(Code::loopback_address, those(hosts, [](const NcclHost& each) { return each.interface == "lo"; }),
                     "interface", "NCCL chose the loopback interface on {}, which other nodes can't reach", name_it),
              naming(Code::unreachable_address, those(hosts, is_bridge), "interface",
                     "NCCL chose a container's bridge on {}, which other nodes can't reach", name_it),
              naming(Code::address_family_mismatch, odd_ones(hosts, family_of, "IPv4"), "address",
                     "NCCL chose a different address family on {} than on the other nodes", name_it),
              naming(Code::rdma_unused, on_sockets, "transport",
                     some_use_rdma ? "NCCL fell back to sockets on {}, while other nodes use RDMA"
                                   : "NCCL uses TCP sockets between the nodes",
                     "Where there are RDMA cards, give the container /dev/infiniband, libibverbs and its providers, "
                     "and unset NCCL_IB_DISABLE.")};
  if (!some_use_rdma) cases.back().finding.severity = Severity::info;
  cases.push_back(naming(Code::nccl_version, odd_ones(hosts, &NcclHost::version), "version",
                         "{} has a different version of NCCL from the others", "Give every node the same PyTorch."));
  std::erase_if(cases, [](const Case& each) { return each.finding.nodes.empty(); });
  return cases;
}

}  // namespace ddpdoctor
