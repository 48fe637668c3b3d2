#include <utility>

#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"
#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {
namespace {

std::string route_text(const ConnectAttempt& connection) {
  const auto& route = connection.route;
  if (route.interface.empty()) return "There is no route to " + connection.to.address.text();
  return fmt::format("The route to {} is over {}{}{}", connection.to.address.text(), route.interface,
                     route.source ? ", from " + route.source->text() : "",
                     route.gateway ? ", through " + route.gateway->text() : "");
}

std::string advert_text(const GlooChoice& gloo, const ConnectAttempt* toward_master) {
  if (gloo.devices.empty()) return "Gloo has no address to advertise here";
  const auto& device = gloo.devices.front();
  auto text = fmt::format("Gloo will advertise {} ({})", device.address.text(), device.interface);
  if (toward_master == nullptr || toward_master->route.interface.empty()) return text;
  if (device.address.is_loopback() && !toward_master->to.address.is_loopback()) {
    return text + ", which other hosts can't reach";
  }
  if (device.address.ipv6 != toward_master->to.address.ipv6) {
    return fmt::format("{}: that is {}, unlike that route, and it works only if all nodes use the same address family",
                       text, device.address.family_name());
  }
  return text + (device.interface == toward_master->route.interface ? ", which is on that route"
                                                                    : ", which is not on that route and works only if "
                                                                      "all nodes share that other network");
}

// The way to the master as this node sees it.
Strings view_from_here(const ClusterFacts& facts, const Reach& reach, const ConnectAttempt* connection) {
  const auto& self = facts.roster.front();
  Strings view;
  if (!IpAddress::parse(reach.lookup.name)) view.push_back(lookup_text(self.node, reach.lookup));
  if (connection != nullptr) {
    view.push_back(route_text(*connection));
    if (!connection->route.interface.empty()) {
      view.push_back(fmt::format("The connection to {} {}", connection->to.text(), contact_text(connection->contact)));
    }
  }
  if (!facts.exam.profiles.empty()) view.push_back(advert_text(facts.exam.profiles.front().gloo, connection));
  return view;
}

Finding one_sided_view(const Member& self, std::string summary, Strings evidence) {
  evidence.emplace_back(
      "From this node alone, ddpdoctor can't tell what the other nodes will advertise, or whether their data ports are "
      "open");
  return {.code = Code::one_sided_view,
          .severity = Severity::info,
          .summary = std::move(summary),
          .evidence = std::move(evidence),
          .fix = {.text = "Run this command on every node, including the master, with N as the number of nodes:",
                  .commands = {fmt::format("ddpdoctor {} --master {} --nnodes N", self.launch.command,
                                           shell_word(self.launch.master()))}}};
}

// A doctor contacts no other port, so it can only suspect this.
std::string same_port_advice(const Launch& launch) {
  return fmt::format(
      "If rank 0 is running, it may have another master port than {}: all ranks need the same port, so none may pick a "
      "free one for itself.",
      launch.port.value);
}

// Without a count, no doctor is promised at the other end, so its absence is no error.
Finding master_finding(const Member& self, const JoinAttempt& join_attempt, const Lookup& lookup,
                       const ConnectAttempt* connection) {
  const auto master = self.launch.master();
  const auto if_promised = [&](Severity otherwise) { return self.launch.count.value ? Severity::error : otherwise; };
  if (connection == nullptr) {
    return {
        .code = Code::master_unresolved,
        .severity = lookup.timed_out ? if_promised(Severity::warning) : Severity::error,
        .nodes = {self.node},
        .summary = fmt::format("The master's name {} doesn't resolve on {}", shown(lookup.name), self.node),
        .fix = {.text = "Use the master's IP address, or add its name to DNS or /etc/hosts. " + master_advice(self)}};
  }
  const bool heard_nothing = is_one_of(connection->contact, {Contact::silent, Contact::unreachable});
  const auto* rival = first_where(self.host.interfaces, [&](const Interface& each) {
    return each.device() != connection->route.interface && each.is_on_link(connection->to.address);
  });
  if (heard_nothing && rival != nullptr && !self.host.is_local(connection->to.address)) {
    return {.code = Code::master_unreachable,
            .severity = if_promised(Severity::warning),
            .summary = fmt::format("Nothing answers at {} over {}, where the route leads, but {} is on that subnet "
                                   "too: this may be the wrong card",
                                   master, connection->route.interface, rival->name),
            .fix = {.text = "Make sure that the master is up. If it is, and on the other card's network: " +
                            route_advice(rival->name)}};
  }
  const bool side_refused = std::ranges::count(join_attempt.side_port, Contact::refused, &ConnectAttempt::contact) > 0;
  const bool host_is_there = side_refused || !connection->route.neighbour_mac.empty();
  if (host_is_there && heard_nothing) {
    return {
        .code = Code::port_blocked,
        .severity = if_promised(Severity::warning),
        .summary = fmt::format("A host answers at {}, but a firewall stops connections to its port {}",
                               connection->to.address.text(), connection->to.port),
        .fix = {.text = fmt::format("Ask the administrator to allow TCP from {} to {}, and to the ephemeral ports of "
                                    "every node, which carry the data.",
                                    self.node, connection->to.text())}};
  }
  Finding finding{.code = Code::master_unreachable, .fix = {.text = master_advice(self)}};
  if (connection->contact == Contact::no_route) {
    finding.nodes = {self.node};
    finding.summary = fmt::format("{} has no route to the master {}", self.node, master);
  } else if (connection->contact == Contact::refused || connection->contact == Contact::opened) {
    finding.severity = if_promised(Severity::info);
    finding.summary =
        connection->contact == Contact::refused
            ? fmt::format("Nothing listens at {}, or a firewall there rejects the connection", master)
            : fmt::format("{} is open, but no doctor answers: a job, a leftover process or a proxy has it", master);
    finding.fix.text = "Start the check on that node too. " + finding.fix.text + " " + same_port_advice(self.launch);
  } else {
    finding.severity = if_promised(Severity::warning);
    finding.summary =
        fmt::format("Nothing answers at {}: no such host, or a firewall; this node alone can't tell which", master);
  }
  return finding;
}

Finding card_finding(const Member& self, const JoinAttempt& join_attempt) {
  Finding finding{.code = Code::unreachable_address,
                  .fix = {.text = "Give the nodes a network on which they reach each other."}};
  for (const auto& [hostname, connection] : join_attempt.unreached_peers) {
    if (connection.contact == Contact::not_tried) continue;
    finding.nodes.push_back(hostname);
    finding.evidence.push_back(
        fmt::format("The connection to {} ({}) {}", hostname, connection.to.text(), contact_text(connection.contact)));
    if (connection.route.neighbour_mac.empty()) continue;
    finding.code = Code::port_blocked;
    finding.fix.text =
        "Ask the administrator to allow inbound TCP to the ephemeral ports of every node, from the others.";
  }
  Strings hostnames;
  for (const auto& card : join_attempt.unreached_peers) hostnames.push_back(card.first);
  finding.summary =
      fmt::format("The doctors on {} share the store's folder with {}, but no connection between them opens",
                  host_list(hostnames), self.node);
  finding.fix.text += " Add --master HOST for a full check, if that port is open.";
  return finding;
}

std::string advice_on(Objection objection) {
  const std::string otherwise = " If that doctor belongs to another job, use another port.";
  switch (objection) {
    case Objection::user:
      return "For doctors of different users to meet, give them all the same --token (or DDPDOCTOR_TOKEN)." + otherwise;
    case Objection::job:
      return "Start all doctors with one srun or mpirun. Those that are started by hand in different Slurm jobs meet "
             "if "
             "they share a --token." +
             otherwise;
    case Objection::rdzv_id:
      return "Give every node of a job the same --rdzv-id, or torchrun will wait for ever too." + otherwise;
    case Objection::master:
      return "The node at this master address was itself given a different node as the master. Give every node of a "
             "job the same master address." +
             otherwise;
    case Objection::lone:
    case Objection::complete:
    case Objection::full:
      return "Give every node of a job the same count." + otherwise;
    default:
      return "Run the same version with the same --token (or DDPDOCTOR_TOKEN) on every node." + otherwise;
  }
}

// Where some are missing, those who were turned away are that finding's evidence.
Findings outsiders(const ClusterFacts& facts) {
  if (facts.turned_away.empty()) return {};
  return {
      {.code = Code::join_refused,
       .severity = Severity::info,
       .summary = "ddpdoctor processes that don't belong to this group connected to its port, and were turned away",
       .evidence = facts.turned_away,
       .fix = {.text = "Jobs that run at the same time need a port each. If one of these was meant to join, its own "
                       "report says what to change."}}};
}

}  // namespace

Findings join_findings(const ClusterFacts& facts) {
  const auto& self = facts.roster.front();
  const auto& launch = self.launch;
  if (!facts.join_attempt)
    return has_quorum(facts.roster) || !expected_count(facts.roster) ? outsiders(facts) : Findings{};
  if (launch.count.value == 1 || std::ranges::any_of(facts.departures, &Departure::is_for_shortage)) return {};
  const auto& join_attempt = *facts.join_attempt;
  if (!join_attempt.refusal.empty()) {
    return {{.code = Code::join_refused,
             .nodes = {self.node},
             .summary = fmt::format("A doctor answered, but refused to let this node join: {}", join_attempt.refusal),
             .fix = {.text = advice_on(join_attempt.objection)}}};
  }
  if (!join_attempt.unreached_peers.empty()) return {card_finding(self, join_attempt)};
  if (!join_attempt.job_port) return {};
  const auto& reach = *join_attempt.job_port;

  if (self.master_led_to == self.id) {
    if (launch.index.value > 0 && launch.uses_tcp_store()) {
      return {
          {.code = Code::master_not_local,
           .nodes = {self.node},
           .summary = fmt::format("The master address {} leads to {} itself, where no rank 0 listens on port {}",
                                  launch.host.value, self.node, launch.port.value),
           .evidence = view_from_here(facts, reach, nullptr),
           .fix = {.text = "If rank 0 runs on another node, use that node's address as the master everywhere. If it "
                           "belongs on this one, start it. " +
                           same_port_advice(launch)}}};
    }
    if (launch.count.value || !launch.problems.empty()) return {};
    return {one_sided_view(self, fmt::format("{} leads to this node, and no other doctor joined", launch.master()),
                           view_from_here(facts, reach, nullptr))};
  }
  if (facts.exam.store || !self.master_led_to.empty()) return {};  // rank 0's own view is the store's rule

  // Under torchrun's agent, only the side port is dialled.
  const Reach side{reach.lookup, join_attempt.side_port};
  const ConnectAttempt* connection = reach.connections.empty() ? side.decisive() : reach.decisive();
  auto finding = master_finding(self, join_attempt, reach.lookup, connection);
  finding.evidence = view_from_here(facts, reach, connection);
  if (finding.is_error()) return {finding};
  auto view =
      one_sided_view(self, finding.severity == Severity::info ? finding.summary : "No other doctor could be reached",
                     std::exchange(finding.evidence, {}));
  if (finding.severity == Severity::info) return {view};
  return {finding, view};
}

}  // namespace ddpdoctor
