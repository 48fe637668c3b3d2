

#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"
#include "predict/paths.h"

namespace ddpdoctor {
namespace {

using Faults = std::vector<const PathFault*>;

// The faults that are put down to one cause, and who is to blame for them.
struct Charge {
  Positions members;
  Faults faults;
  bool all_outbound = true;

  std::string_view library() const { return faults.front()->path.use == PathUse::gloo ? "Gloo" : "NCCL"; }
};

// Those between nodes on such addresses are a matter of choice, not of the path.
bool is_about_the_path(const Roster& roster, const Path& path) {
  return path.to_address.is_routable() || roster[path.from].node == roster[path.to].node;
}

bool never_connected(const PathFault& fault) {
  return is_one_of(fault.result.outcome, {PathOutcome::not_connected, PathOutcome::leads_home,
                                          PathOutcome::cannot_listen, PathOutcome::wrong_host});
}

// A cause, and for a firewall whether it stops outgoing connections: that is another rule on another host.
using Cause = std::pair<Code, bool>;

class Charges {
 public:
  Charges(const Roster& roster, const Survey& survey) : roster_(roster) {
    if (survey.faults.empty()) return;
    for (const auto& path : paths_of(roster, survey.plan, survey.backend)) {
      if (path.use != PathUse::nccl_spare && is_about_the_path(roster, path)) tested_.push_back(edge_of(path));
    }
    // Failures to connect are blamed together, since one bad address looks different from different nodes.
    std::map<std::optional<Code>, Faults> kinds;
    for (const auto& fault : survey.faults) {
      if (fault.was_not_tried() || !is_about_the_path(roster, fault.path) || is_due_to_a_route(roster, survey, fault))
        continue;
      kinds[never_connected(fault) ? std::nullopt : std::optional(cause_of(roster, fault))].push_back(&fault);
    }
    for (const auto& [code, faults] : kinds) blame(code, faults);
  }

  const std::map<Cause, Charge>& by_cause() const { return charges_; }

 private:
  std::size_t vertex_of(Position member, const IpAddress& address) {
    const auto [entry, is_new] = vertices_.try_emplace({member, address}, members_.size());
    if (is_new) members_.push_back(member);
    return entry->second;
  }

  Edge edge_of(const Path& path) {
    return {vertex_of(path.from, path.from_address), vertex_of(path.to, path.to_address)};
  }

  void blame(std::optional<Code> code, const Faults& faults) {
    std::vector<Edge> failed;
    for (const auto* fault : faults) {
      const auto edge = edge_of(fault->path);
      // Damage is followed from sender to receiver, whoever dialled.
      failed.push_back(code == Code::data_corruption && fault->result.on_return ? Edge{edge.to, edge.from} : edge);
    }
    const auto likelier = code == Code::data_corruption ? FailureShape::outbound : FailureShape::inbound;
    for (const auto& culprit : find_culprits(tested_, failed, code ? 2 : 1, likelier)) {
      Faults own;
      for (const auto i : culprit.failures) own.push_back(faults[i]);
      // A firewall is the cause only if nothing about this address suggests a wrong network.
      const bool blocked =
          std::ranges::all_of(own, [&](auto* fault) { return cause_of(roster_, *fault) == Code::port_blocked; });
      const auto cause = code.value_or(blocked ? Code::port_blocked : Code::unreachable_address);
      auto& charge = charges_[{cause, !code && blocked && culprit.pattern == FailureShape::outbound}];
      charge.members.push_back(members_[culprit.vertex]);
      charge.all_outbound = charge.all_outbound && culprit.pattern == FailureShape::outbound;
      append(charge.faults, own);
    }
  }

  const Roster& roster_;
  std::map<std::pair<Position, IpAddress>, std::size_t> vertices_;
  Positions members_;  // by vertex
  std::vector<Edge> tested_;
  std::map<Cause, Charge> charges_;
};

std::string firewall_note(const Roster& roster, const Charge& charge) {
  Positions sources;
  Positions targets;
  Port first = UINT16_MAX;
  Port last = 0;
  for (const auto* fault : charge.faults) {
    sources.push_back(fault->path.from);
    targets.push_back(fault->path.to);
    first = std::min(first, roster[fault->path.to].host.first_ephemeral_port);
    last = std::max(last, roster[fault->path.to].host.last_ephemeral_port);
  }
  return fmt::format(
      "Ask the administrator to allow TCP from {} to ports {}-{} of {}. {} takes ephemeral ports and can't be given "
      "others, so opening the master port is not enough.",
      host_list(names_at(roster, sources)), first, last, host_list(names_at(roster, targets)), charge.library());
}

// False where none of those to blame is behind NAT.
bool word_translation(const Roster& roster, const Charge& charge, Finding& finding) {
  Positions translated;
  Strings evidence;
  for (const auto* fault : charge.faults) {
    const auto& target = roster[fault->path.to];
    if (!target.outside_address || !contains(charge.members, fault->path.to) || !never_connected(*fault)) continue;
    translated.push_back(fault->path.to);
    add_unique(evidence, fmt::format("Others know {} as {}, which is none of its own addresses", target.node,
                                     target.outside_address->text()));
  }
  if (translated.empty()) return false;
  finding.summary = fmt::format("{} will advertise addresses from behind NAT on {}, which other nodes can't reach",
                                charge.library(), host_list(names_at(roster, translated)));
  finding.evidence.insert(finding.evidence.begin(), evidence.begin(), evidence.end());
  finding.fix.text =
      "Forwarding the master port is not enough, since the other nodes connect to each node at its own address. Run "
      "containers with the host's network (--network=host), and WSL with networkingMode=mirrored. Join machines in "
      "different networks by a VPN, a tunnel or peering, and use that network's addresses.";
  return true;
}

// The doctor holds those ports, so whatever else answers on them has had the connections redirected to it.
bool word_interception(const Charge& charge, Finding& finding) {
  const auto was_taken = [](const PathFault* fault) {
    return fault->result.outcome == PathOutcome::not_connected && fault->result.connection.contact == Contact::opened;
  };
  if (!std::ranges::all_of(charge.faults, was_taken)) return false;
  finding.summary = fmt::format(
      "A sidecar or proxy takes the connections {} {}, and doesn't pass them on to the address at which {} listens",
      charge.all_outbound ? "from" : "to", host_list(finding.nodes), charge.library());
  finding.fix.text =
      "Run the job without it. Under Kubernetes, label its pods sidecar.istio.io/inject=false for Istio, or annotate "
      "them linkerd.io/inject=disabled for Linkerd.";
  return true;
}

void word_unreachable(const Roster& roster, const Charge& charge, Finding& finding) {
  const auto hosts = host_list(finding.nodes);
  const auto& fault = *charge.faults.front();
  const auto& target = roster[fault.path.to];
  const Interface* interface = target.host.interface_with(fault.path.to_address);
  finding.fix.text =
      fmt::format("Give the nodes a network that all of them share, and name its interface in {}_SOCKET_IFNAME.",
                  fault.path.use == PathUse::gloo ? "GLOO" : "NCCL");
  if (!never_connected(fault)) {
    finding.summary =
        fmt::format("Connections with {} open, but data doesn't get through, even in small packets", hosts);
    finding.fix.text = "Ask the administrator to look for a proxy, sidecar or filter on the way.";
  } else if (charge.all_outbound) {
    finding.summary = fmt::format("{} can't reach the addresses that the other nodes advertise", hosts);
  } else if (finding.nodes == Strings{target.node} && interface != nullptr) {
    finding.summary = fmt::format("{} will advertise {} on {}'s {}{}, which other nodes can't reach", charge.library(),
                                  fault.path.to_address.text(), hosts,
                                  interface->is_container_bridge() ? "container bridge " : "", interface->name);
  } else {
    const bool bridges = std::ranges::all_of(charge.faults, [&](const PathFault* each) {
      const Interface* own = roster[each->path.to].host.interface_with(each->path.to_address);
      return own != nullptr && own->is_container_bridge();
    });
    finding.summary = fmt::format("{} will advertise {}addresses on {} that other nodes can't reach", charge.library(),
                                  bridges ? "container bridges' " : "", hosts);
  }
}

void word(const Roster& roster, const Charge& charge, Finding& finding) {
  const auto hosts = host_list(finding.nodes);
  const auto stays_home = [&](const PathFault* fault) {
    return roster[fault->path.from].node == roster[fault->path.to].node;
  };
  if (finding.code == Code::port_blocked && std::ranges::all_of(charge.faults, stays_home)) {
    finding.summary = fmt::format(
        "The firewall of {} stops connections to that node's own address, by which its ranks reach each other", hosts);
    finding.fix.text = "Ask the administrator to accept all TCP that arrives on lo, whatever its address.";
    finding.is_about_ephemeral_ports = true;
  } else if (finding.code == Code::port_blocked) {
    const auto is_inbound = [&](const PathFault* fault) { return contains(charge.members, fault->path.to); };
    const auto* direction = charge.all_outbound                              ? "from"
                            : std::ranges::all_of(charge.faults, is_inbound) ? "to"
                                                                             : "to and from";
    finding.summary = fmt::format("A firewall stops connections {} {} on ephemeral ports, which carry {}'s data",
                                  direction, hosts, charge.library());
    finding.fix.text = firewall_note(roster, charge);
    finding.is_about_ephemeral_ports = charge.faults.front()->result.outcome == PathOutcome::not_connected;
  } else if (finding.code == Code::mtu_black_hole) {
    const auto passing = [](const PathFault* fault) { return fault->result.passing_mtu; };
    const auto& result = (*std::ranges::min_element(charge.faults, {}, passing))->result;
    finding.summary =
        fmt::format("Full-sized packets to or from {} vanish: the nodes use MTU {}, and only {} gets through", hosts,
                    result.mtu, result.passing_mtu);
    finding.fix.text = fmt::format(
        "Ask the administrator to let the switch ports and tunnels of {} carry MTU {}, or to lower the MTU there "
        "(ip link set INTERFACE mtu {}).",
        hosts, result.mtu, result.passing_mtu);
  } else if (finding.code == Code::data_corruption) {
    finding.summary = fmt::format("Data sent {} {} arrives changed, and TCP's checksum misses it",
                                  charge.all_outbound ? "by" : "to or from", hosts);
    finding.fix.text = fmt::format(
        "Keep jobs off {}. Ask the administrator to retest with offloads off (ethtool -K INTERFACE tso off gso off gro "
        "off), then to replace the card, cable or switch port.",
        hosts);
  } else if (finding.code == Code::slow_link) {
    finding.summary = fmt::format("The network of {} is too slow to move the test payload within the timeout", hosts);
    finding.fix.text =
        "Ask the administrator to look for packet loss, congestion or a link that negotiated a low speed.";
  } else if (!word_interception(charge, finding) && !word_translation(roster, charge, finding)) {
    word_unreachable(roster, charge, finding);
  }
}

}  // namespace

Findings path_findings(const ClusterFacts& facts, const Survey& survey) {
  const auto& roster = facts.roster;
  const Charges charges(roster, survey);
  auto findings = route_findings(roster, survey);
  for (auto [cause, charge] : charges.by_cause()) {
    const Code code = cause.first;
    const auto harmless = std::ranges::stable_partition(charge.faults, &PathFault::breaks_the_job);
    const bool breaks = harmless.size() < charge.faults.size();
    Finding finding{.code = code,
                    .severity = breaks ? Severity::error : Severity::warning,
                    .nodes = names_at(roster, charge.members)};
    for (const auto* fault : charge.faults) {
      if (finding.evidence.size() < most_evidence) add_unique(finding.evidence, describe(roster, *fault));
    }
    word(roster, charge, finding);
    if (!breaks && code != Code::slow_link) {
      finding.summary +=
          ". The job avoids these paths only by luck, because in Gloo the node with the higher address opens the "
          "connection";
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

Findings idle_findings(const ClusterFacts& facts) {
  if (!facts.exam.after_idle) return {};
  auto survey = *facts.exam.after_idle;
  survey.misroutes.clear();
  std::erase_if(survey.faults,
                [](const PathFault& fault) { return fault.result.outcome != PathOutcome::dropped_when_idle; });
  auto findings = path_findings(facts, survey);
  for (auto& finding : findings) {
    finding.summary = fmt::format("Connections with {} are dropped when idle for {}, as Gloo's are between collectives",
                                  host_list(finding.nodes), duration_text(facts.idle));
    finding.fix.text =
        "Ask the administrator to lengthen the idle timeout for TCP between the nodes, on the firewall or NAT gateway. "
        "Gloo sends no keep-alives.";
  }
  return findings;
}

}  // namespace ddpdoctor
