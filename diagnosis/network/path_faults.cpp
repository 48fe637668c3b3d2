#include "diagnosis/network/path_faults.h"

#include <algorithm>

#include <fmt/format.h>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Whether the address is known to lead to that host, so that only the port can be in the way.
bool host_answers(const Roster& roster, const PathFault& fault) {
  const auto& target = roster.at(fault.path.to);
  const auto& connection = fault.result.connection;
  if (!is_one_of(connection.contact, {Contact::silent, Contact::refused, Contact::unreachable})) return false;
  if (roster.at(fault.path.from).node == target.node) return true;
  const auto& mac = connection.route.neighbour_mac;
  const Interface* interface = target.host.interface_with(fault.path.to_address);
  if (!mac.empty() && interface != nullptr && interface->mac == mac) return true;
  if (target.outside_address) return false;  // which is the one that is known to work
  // The control channel shows that the address works for the coordinator, but not that it is on this host's link.
  const bool absent_from_link = !connection.route.gateway && mac.empty() && connection.contact != Contact::refused;
  return target.control_address == fault.path.to_address && !absent_from_link;
}

std::string outcome_text(const PathResult& result) {
  const auto* direction = result.on_return ? "on the way back" : "on the way there";
  switch (result.outcome) {
    case PathOutcome::not_connected:
      return fmt::format("the connection to port {} {}", result.connection.to.port,
                         contact_text(result.connection.contact));
    case PathOutcome::leads_home:
      return "that address leads back to the connecting host itself";
    case PathOutcome::cannot_listen:
      return "nothing can listen on that address: " + result.error;
    case PathOutcome::wrong_host:
      return "another host answered";
    case PathOutcome::stalled:
      return fmt::format("it connects, then data stalls {}{}", direction,
                         result.passing_mtu == 0
                             ? ""
                             : fmt::format(" at MTU {}; packets of {} bytes pass", result.mtu, result.passing_mtu));
    case PathOutcome::broken:
      return fmt::format("it connects, then is cut off while data is {}", direction);
    case PathOutcome::corrupted:
      return fmt::format("byte {} of the payload was changed {}", result.first_bad_byte, direction);
    case PathOutcome::too_slow:
      return "data gets through, but too slowly to end by the deadline";
    case PathOutcome::dropped_when_idle:
      return "it works before the pause and not after";
    case PathOutcome::passed:
      break;
  }
  return "passed";
}

}  // namespace

Code cause_of(const Roster& roster, const PathFault& fault) {
  switch (fault.result.outcome) {
    case PathOutcome::corrupted:
      return Code::data_corruption;
    case PathOutcome::too_slow:
      return Code::slow_link;
    case PathOutcome::dropped_when_idle:
      return Code::port_blocked;
    case PathOutcome::stalled:
      return fault.result.passing_mtu > 0 ? Code::mtu_black_hole : Code::unreachable_address;
    case PathOutcome::not_connected:
      return host_answers(roster, fault) ? Code::port_blocked : Code::unreachable_address;
    default:
      return Code::unreachable_address;
  }
}

std::string_view contact_text(Contact contact) {
  switch (contact) {
    case Contact::greeted:
      return "was answered by a doctor";
    case Contact::opened:
      return "was accepted by something other than the doctor";
    case Contact::refused:
      return "was refused";
    case Contact::no_route:
      return "has no route";
    case Contact::unreachable:
      return "failed with \"host unreachable\"";
    case Contact::silent:
      return "got no answer";
    case Contact::not_tried:
      break;
  }
  return "was not tried";
}

std::string describe(const Roster& roster, const PathFault& fault) {
  return fmt::format("{} -> {} ({}): {}", roster.at(fault.path.from).node, roster.at(fault.path.to).node,
                     fault.path.to_address.text(), outcome_text(fault.result));
}

std::string name_an_interface(Backend backend) {
  return fmt::format("Set {}_SOCKET_IFNAME on each node to its interface on a network that all nodes share.",
                     backend == Backend::gloo ? "GLOO" : "NCCL");
}

std::pair<std::size_t, std::size_t> badness(const Roster& roster, const Survey& survey) {
  const auto leads_nowhere = [&](const PathFault& fault) {
    return cause_of(roster, fault) == Code::unreachable_address;
  };
  return {static_cast<std::size_t>(std::ranges::count_if(survey.faults, leads_nowhere)), survey.faults.size()};
}

}  // namespace ddpdoctor
