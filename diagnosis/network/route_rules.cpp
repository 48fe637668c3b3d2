// Naming an interface chooses an address. Which card the packets leave by is up to the routes.
#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"

namespace ddpdoctor {
namespace {

bool filters_strictly(const Host& host) { return std::ranges::any_of(host.interfaces, &Interface::strict_rp_filter); }

bool is_dropped_for(const Roster& roster, const Misroute& misroute, const PathFault& fault) {
  const auto& [path, result] = fault;
  const auto is_end = [&](Position member, const IpAddress& address) {
    return member == misroute.path.from && address == misroute.path.from_address;
  };
  const bool heard_nothing = result.outcome == PathOutcome::not_connected &&
                             is_one_of(result.connection.contact, {Contact::silent, Contact::unreachable});
  return heard_nothing && (is_end(path.from, path.from_address) || is_end(path.to, path.to_address)) &&
         (filters_strictly(roster[path.from].host) || filters_strictly(roster[path.to].host));
}

// Where nobody asked for an interface, another one that is as fast does no harm.
bool is_unwanted(const Member& member, const Interface& chosen, const Misroute& misroute) {
  const Interface* taken = member.host.interface_named(misroute.interface);
  const auto* variable = misroute.path.use == PathUse::gloo ? "GLOO_SOCKET_IFNAME" : "NCCL_SOCKET_IFNAME";
  return !value_of(member.launch.variables, variable).empty() ||
         (taken != nullptr && taken->speed && chosen.speed && *taken->speed < *chosen.speed);
}

}  // namespace

bool is_due_to_a_route(const Roster& roster, const Survey& survey, const PathFault& fault) {
  return std::ranges::any_of(survey.misroutes, [&](const auto& each) { return is_dropped_for(roster, each, fault); });
}

Findings route_findings(const Roster& roster, const Survey& survey) {
  Findings findings;
  for (const auto& misroute : survey.misroutes) {
    const auto& [path, taken] = std::tie(misroute.path, misroute.interface);
    const auto& member = roster[path.from];
    const Interface* chosen = member.host.interface_with(path.from_address);
    const auto* dropped = first_where(survey.faults, [&](const PathFault& fault) {
      return fault.breaks_the_job() && is_dropped_for(roster, misroute, fault);
    });
    const bool is_filtered = std::ranges::any_of(
        survey.faults, [&](const PathFault& fault) { return is_dropped_for(roster, misroute, fault); });
    // Where nobody reaches the address, that is the fault, and the route only follows from it.
    const bool is_unreached = std::ranges::any_of(survey.faults, [&](const PathFault& fault) {
      return fault.path.to == misroute.path.from && fault.path.to_address == misroute.path.from_address;
    });
    if (chosen == nullptr || (!is_filtered && (is_unreached || !is_unwanted(member, *chosen, misroute)))) continue;
    Finding finding{.code = Code::route_mismatch,
                    .severity = dropped != nullptr ? Severity::error : Severity::warning,
                    .nodes = {member.node},
                    .summary = fmt::format("{} will use the address of {}, but the route to other nodes leaves by {}{}",
                                           path.use == PathUse::gloo ? "Gloo" : "NCCL", chosen->name, taken,
                                           is_filtered ? ", and strict rp_filter drops such packets" : ""),
                    .evidence = {fmt::format("{} sends to {} ({}) over {}", member.node, roster[path.to].node,
                                             path.to_address.text(), taken)},
                    .fix = {.text = route_advice(chosen->name)}};
    if (const auto overlap = overlap_text(member); !overlap.empty()) finding.evidence.push_back(overlap);
    if (dropped != nullptr) finding.evidence.push_back(describe(roster, *dropped));
    add_or_join(findings, std::move(finding));
  }
  return findings;
}

std::string route_advice(const std::string& interface) {
  return fmt::format(
      "Ask the administrator to route the other nodes' addresses over {0} (ip route add ADDRESS dev {0}), or to give "
      "each card a subnet of its own.",
      interface);
}

std::string overlap_text(const Member& member) {
  const auto& interfaces = member.host.interfaces;
  for (const auto& one : interfaces) {
    const auto* other = first_where(interfaces, [&](const Interface& each) {
      const auto is_on_it = [&](const InterfaceAddress& own) { return one.is_on_link(own.address); };
      return each.device() != one.device() && each.running && std::ranges::any_of(each.addresses, is_on_it);
    });
    if (other == nullptr) continue;
    return fmt::format(
        "On {}, the subnets of {} and {} overlap{}", member.node, one.name, other->name,
        one.strict_rp_filter || other->strict_rp_filter
            ? ", and strict rp_filter drops packets that arrive on a different interface from the return route"
            : "");
  }
  return "";
}

}  // namespace ddpdoctor
