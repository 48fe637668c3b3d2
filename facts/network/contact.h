// What came of trying to open one connection.
#pragma once

#include "facts/host/host.h"
#include "system/containers.h"

namespace ddpdoctor {

struct Route {
  std::string interface;  // empty where there is no route
  std::optional<IpAddress> source;
  std::optional<IpAddress> gateway;
  std::string neighbour_mac;  // set where the destination is on the link and answered ARP or its IPv6 kin
  DDPDOCTOR_FIELDS(interface, source, gateway, neighbour_mac)
};

// greeted: a doctor answered. opened: something else did. no_route: this host's kernel or a router knows no way.
// unreachable: no neighbour answered, or a firewall said so. not_tried: the address is outside the group.
DDPDOCTOR_ENUM(Contact, not_tried, greeted, opened, refused, no_route, unreachable, silent)

struct ConnectAttempt {
  Endpoint to;
  Contact contact = Contact::not_tried;
  std::string answered_by;  // the doctor's id
  Route route;
  DDPDOCTOR_FIELDS(to, contact, answered_by, route)

  bool was_accepted() const { return contact == Contact::greeted || contact == Contact::opened; }
  // A client goes straight on to a name's next address after these.
  bool failed_outright() const {
    return contact == Contact::refused || contact == Contact::no_route || contact == Contact::unreachable;
  }
};

// One member's attempt to reach a host by name.
struct Reach {
  Lookup lookup;
  std::vector<ConnectAttempt> connections;  // in the lookup's order
  DDPDOCTOR_FIELDS(lookup, connections STORED_AS(knocks))

  // The attempt that settles a client's fate; null where the name has no address.
  const ConnectAttempt* decisive() const {
    const ConnectAttempt* best = nullptr;
    // A client gets past a silent address too, once the kernel gives up on it.
    if (const auto* answered =
            first_where(connections, [](const ConnectAttempt& connection) { return connection.was_accepted(); }))
      return answered;
    for (const auto& connection : connections) {
      if (!connection.failed_outright()) return &connection;
      if (best == nullptr || (best->contact == Contact::no_route && connection.contact != Contact::no_route))
        best = &connection;
    }
    return best;
  }

  // A silent address that comes before the decisive one.
  const ConnectAttempt* silent_first() const {
    const auto* silent = first_where(
        connections, [](const ConnectAttempt& connection) { return connection.contact == Contact::silent; });
    return silent != nullptr && silent < decisive() ? silent : nullptr;
  }
};

}  // namespace ddpdoctor
