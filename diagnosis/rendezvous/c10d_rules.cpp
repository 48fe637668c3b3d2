// torchrun's c10d rendezvous goes by names, and never looks at interfaces.

#include "diagnosis/network/path_faults.h"
#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {
namespace {

enum class Guess : std::uint8_t { hosts, client, throws, unknown };

// How torchrun decides whether this node is the endpoint.
Guess hosting_guess(const Member& member, const Profile& profile, const std::vector<IpAddress>& endpoint_addresses) {
  const auto& launch = member.launch;
  if (launch.is_host) return *launch.is_host ? Guess::hosts : Guess::client;
  const auto& endpoint = launch.host.value;
  if (names_loopback(endpoint) || endpoint == member.host.hostname) return Guess::hosts;
  if (!profile.own_name || profile.own_name->timed_out) return Guess::unknown;
  const auto& own = *profile.own_name;
  if (own.addresses.empty()) return Guess::throws;
  const auto is_own = [&](const IpAddress& address) { return contains(own.addresses, address); };
  return own.canonical_name == endpoint || std::ranges::any_of(endpoint_addresses, is_own) ? Guess::hosts
                                                                                           : Guess::client;
}

void set_is_host(Fix& fix, const Member& member, bool is_host) {
  auto pairs = split(member.launch.rdzv_conf.value, ',');
  std::erase_if(pairs, [](const std::string& pair) { return trim(pair).empty() || trim(pair).starts_with("is_host"); });
  pairs.emplace_back(is_host ? "is_host=1" : "is_host=0");
  fix.change(member.node, member.launch.rdzv_conf.name, join(pairs, ","));
}

void check_hosting(const ClusterFacts& facts, Findings& findings) {
  const auto& [roster, exam] = std::tie(facts.roster, facts.exam);
  std::vector<Guess> guesses;
  for (Position i = 0; i < roster.size(); ++i) {
    const bool applies = roster[i].launch.launcher == Launcher::torchrun_c10d && roster[i].launch.uses_tcp_store();
    const auto addresses = exam.store ? exam.store->reaches[i].lookup.addresses : std::vector<IpAddress>{};
    guesses.push_back(applies ? hosting_guess(roster[i], exam.profiles[i], addresses) : Guess::unknown);
  }
  const auto on_server = [&](Position i) { return exam.store && roster[i].node == roster[exam.store->server].node; };
  const auto add = [&](Code code, const Positions& members, std::string summary) {
    Finding finding{.code = code,
                    .nodes = names_at(roster, members),
                    .summary = std::move(summary),
                    .fix = {.text = "Tell torchrun whether to host the rendezvous, so that it doesn't guess."}};
    for (const auto i : members) {
      if (const auto& own_name = exam.profiles[i].own_name)
        finding.evidence.push_back(lookup_text(roster[i].node, *own_name));
      set_is_host(finding.fix, roster[i], on_server(i));
    }
    // Where only another port got through, that port is part of what was tried.
    for (const auto i : everyone(roster)) change_to_working_master(finding.fix, facts, i);
    const auto& trial = exam.store_remedy ? exam.store_remedy : exam.store;
    if (trial && passed(roster, *trial)) finding.fix.mark_tried(store_proof(roster, *trial));
    findings.push_back(std::move(finding));
  };
  const auto servers = positions_where(roster, on_server);
  if (!servers.empty() && !borrows_a_store(roster, exam.store.value_or(StoreTrial{})) &&
      std::ranges::all_of(servers, [&](Position i) { return guesses[i] == Guess::client; })) {
    const auto& server = roster[servers.front()];
    add(Code::rendezvous_no_host, {servers.front()},
        fmt::format(
            "The endpoint {} leads to {}, but torchrun there {}, so nobody will host the rendezvous",
            server.launch.host.value, server.node,
            server.launch.is_host ? "is told is_host=0" : "compares it only with the addresses of its own hostname"));
  }
  const auto throwing = positions_where(roster, [&](Position i) { return guesses[i] == Guess::throws; });
  if (!throwing.empty()) {
    add(Code::hostname_unresolved, throwing,
        fmt::format("torchrun will fail on {}, since it can't resolve its own hostname",
                    host_list(names_at(roster, throwing))));
  }
}

Finding published_finding(const Roster& roster, const StoreTrial& trial, const Positions& failing) {
  const auto& publisher = roster[trial.server];
  Finding finding{.code = Code::port_blocked, .nodes = {publisher.node}};
  for (const auto i : failing) {
    const auto& reach = trial.reaches[i];
    const ConnectAttempt* connection = reach.decisive();
    auto text = lookup_text(roster[i].node, reach.lookup);
    if (connection == nullptr) {
      finding.code = Code::master_unresolved;
    } else if (connection->to.address.is_loopback() || !publisher.host.is_local(connection->to.address)) {
      if (finding.code != Code::master_unresolved) finding.code = Code::master_not_local;
      text += ", which doesn't lead to " + publisher.node;
    } else {
      const bool host_answers = roster[i].node == publisher.node ||
                                publisher.control_address == connection->to.address ||
                                !connection->route.neighbour_mac.empty();
      if (finding.code == Code::port_blocked && !host_answers) finding.code = Code::master_unreachable;
      text += fmt::format(": the connection to port {} {}", connection->to.port, contact_text(connection->contact));
    }
    add_unique(finding.evidence, text);
  }
  finding.is_about_ephemeral_ports = finding.code == Code::port_blocked;
  // Where most nodes get there, the fault is with those that don't.
  const auto failing_nodes = names_at(roster, failing);
  if (2 * failing_nodes.size() < node_names(roster).size()) finding.nodes = failing_nodes;
  finding.summary = fmt::format(
      "c10d will make {} rank 0 and send the workers to {} on an ephemeral port, which {} can't {}", publisher.node,
      shown(trial.host), host_list(failing_nodes), finding.code == Code::master_unresolved ? "resolve" : "reach");
  finding.fix.text =
      finding.code == Code::port_blocked
          ? fmt::format("Ask the administrator to allow inbound TCP to ports {}-{} of {} from the other nodes.",
                        publisher.host.first_ephemeral_port, publisher.host.last_ephemeral_port, publisher.node)
          : "Make that name resolve on every node, or give torchrun --local-addr with an IP address.";
  return finding;
}

void check_published_name(const ClusterFacts& facts, Findings& findings) {
  const auto& [roster, exam] = std::tie(facts.roster, facts.exam);
  if (!exam.published) return;
  const auto& trial = *exam.published;
  const auto failing = positions_where(
      roster, [&](Position i) { return !arrived(roster, trial, i) && !trial.reaches[i].lookup.timed_out; });
  if (failing.empty()) return;
  auto finding = published_finding(roster, trial, failing);
  if (const auto& remedy = exam.published_remedy) {
    finding.fix.text = "Have torchrun publish an IP address instead of the name.";
    for (Position i = 0; i < remedy->local_addrs.size(); ++i) {
      const auto& address = remedy->local_addrs[i];
      if (!address.empty()) finding.fix.change(roster[i].node, roster[i].launch.local_addr.name, address);
    }
    finding.fix.mark_tried(store_proof(roster, *remedy));
  }
  findings.push_back(std::move(finding));
}

}  // namespace

Findings c10d_findings(const ClusterFacts& facts) {
  Findings findings;
  if (facts.exam.profiles.empty()) return findings;
  check_hosting(facts, findings);
  check_published_name(facts, findings);
  return findings;
}

}  // namespace ddpdoctor
