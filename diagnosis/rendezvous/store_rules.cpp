

#include "diagnosis/network/path_faults.h"
#include "diagnosis/rendezvous/rules.h"

namespace ddpdoctor {
namespace {

class StoreRules {
 public:
  StoreRules(const ClusterFacts& facts, const StoreTrial& trial)
      : facts_(facts),
        roster_(facts.roster),
        trial_(trial),
        remedy_(facts.exam.store_remedy),
        server_(roster_.at(trial.server)) {}

  Findings findings() const {
    Findings found;
    if (has_port_fault()) found.push_back(port_finding());
    if (trial_.port.listening && trial_.port.holder) found.push_back(usual_port_finding(*trial_.port.holder));
    std::map<Code, Positions> failed;
    for (Position i = 0; i < roster_.size(); ++i) {
      if (const auto cause = cause_for(i)) failed[*cause].push_back(i);
    }
    for (const auto& [code, members] : failed) found.push_back(reach_finding(code, members));

    const auto slow = positions_where(roster_, [&](Position i) { return is_slow(trial_.reaches[i].lookup); });
    if (!slow.empty()) found.push_back(slow_lookup_finding(slow));
    const auto delayed = positions_where(roster_, [&](Position i) {
      return arrived(roster_, trial_, i) && trial_.reaches[i].silent_first() != nullptr;
    });
    if (!delayed.empty()) found.push_back(silent_first_finding(delayed));
    return found;
  }

 private:
  static constexpr const char* leave_the_range = "Use a port outside the ephemeral range.";

  bool has_port_fault() const { return !trial_.port.listening && !server_.launch.agent_store; }

  // The node, other than the server's, at which a member's connection ends.
  const Member* wrong_destination(Position member, const ConnectAttempt& connection) const {
    const auto& address = connection.to.address;
    if (roster_[member].host.is_local(address))
      return roster_[member].node == server_.node ? nullptr : &roster_[member];
    if (server_.host.is_local(address)) return nullptr;
    return first_where(roster_, [&](const Member& other) {
      const bool answered = other.id == connection.answered_by || other.id == roster_[member].master_led_to;
      return other.node != server_.node && (answered || other.host.is_local(address));
    });
  }

  // Whether the doctors met through the master address, on whichever port.
  bool address_leads_to_server(Position member) const {
    const auto answerer = position_of(roster_, roster_[member].master_led_to);
    return answerer && roster_[*answerer].node == server_.node && roster_[member].launch.meeting_host.empty();
  }

  bool dials_own_outside_address(Position member) const {
    const ConnectAttempt* connection = trial_.reaches[member].decisive();
    return connection != nullptr && connection->to.address == server_.outside_address;
  }

  std::optional<Code> cause_for(Position member) const {
    const auto& reach = trial_.reaches[member];
    if (arrived(roster_, trial_, member) || reach.lookup.timed_out) return std::nullopt;
    const ConnectAttempt* connection = reach.decisive();
    if (connection == nullptr) return Code::master_unresolved;
    if (wrong_destination(member, *connection) != nullptr) return Code::master_not_local;
    const bool may_be_the_holder = has_port_fault() && connection->contact == Contact::opened;
    const auto got_there = [&](Position i) { return address_leads_to_server(i); };
    if (!server_.host.is_local(connection->to.address) && !may_be_the_holder &&
        positions_where(roster_, got_there).empty()) {
      return Code::master_not_local;
    }
    if (has_port_fault()) return std::nullopt;  // with nothing listening, the rest can't be told
    const bool stopped = is_one_of(connection->contact, {Contact::silent, Contact::refused, Contact::unreachable});
    return stopped && address_leads_to_server(member) && !server_.launch.agent_store ? Code::port_blocked
                                                                                     : Code::master_unreachable;
  }

  std::string attempt_text(Position member) const {
    const auto& reach = trial_.reaches[member];
    const auto& node = roster_[member].node;
    const ConnectAttempt* connection = reach.decisive();
    if (connection == nullptr) return lookup_text(node, reach.lookup);
    const Member* wrong = wrong_destination(member, *connection);
    const auto fate = wrong != nullptr ? "leads to " + wrong->node : std::string(contact_text(connection->contact));
    const auto lookup = IpAddress::parse(reach.lookup.name) ? node : lookup_text(node, reach.lookup);
    return fmt::format("{}: the connection to {} {}", lookup, connection->to.text(), fate);
  }

  Finding reach_finding(Code code, const Positions& members) const {
    const auto& launch = roster_[members.front()].launch;
    Finding finding{.code = code, .nodes = names_at(roster_, members)};
    for (const auto i : members) add_unique(finding.evidence, attempt_text(i));
    const auto failing = host_list(finding.nodes);
    const auto others = positions_where(roster_, [&](Position i) { return roster_[i].node != server_.node; });
    const bool all_others_fail = std::ranges::includes(members, others);
    if (code == Code::master_unresolved) {
      finding.summary = fmt::format("The master's name {} doesn't resolve on {}", shown(launch.host.value), failing);
    } else if (code == Code::master_not_local) {
      finding.summary = fmt::format("On {}, the master address {} doesn't lead to {}, which runs rank 0", failing,
                                    launch.host.value, server_.node);
      if (members.size() == roster_.size()) finding.nodes = {server_.node};
    } else if (code == Code::port_blocked) {
      finding.summary = fmt::format("A firewall keeps {} from port {} of {}, although another port gets through",
                                    failing, trial_.port.port, server_.node);
      finding.fix.text = fmt::format("Ask the administrator to allow TCP from {} to port {} of {}.", failing,
                                     trial_.port.port, server_.node);
      if (all_others_fail) finding.nodes.clear();
      add_unique(finding.nodes, server_.node);
    } else if (finding.nodes == Strings{server_.node} && dials_own_outside_address(members.front())) {
      finding.summary = fmt::format("{} is behind NAT, and can't reach itself at {}", server_.node, launch.host.value);
      finding.fix.text = fmt::format("On {} alone, use one of its own addresses as the master address.", server_.node);
    } else {
      finding.summary = fmt::format("{} can't reach the store on {} at {}", failing, server_.node, launch.master());
      if (server_.launch.agent_store) {
        finding.fix.text = "TORCHELASTIC_USE_AGENT_STORE says that torchrun serves the store; unset it if none does.";
      }
    }
    advise(finding.fix, master_advice(server_));
    return finding;
  }

  Finding port_finding() const {
    const auto& state = trial_.port;
    Finding finding{.code = state.taken ? Code::port_in_use : Code::port_blocked, .nodes = {server_.node}};
    if (!state.taken) {
      finding.summary = fmt::format("Nothing can listen on port {} of {}: {}", state.port, server_.node, state.error);
      advise(finding.fix, "Use a port above 1023.");
      return finding;
    }
    finding.summary = fmt::format("Port {} on {} is taken", state.port, server_.node);
    if (state.holder) describe_holder(*state.holder, finding);
    advise(finding.fix, state.holder && !state.holder->listening ? leave_the_range : "Use another port.");
    if (borrows_a_store(roster_, trial_)) {
      finding.severity = Severity::warning;
      finding.evidence.emplace_back(
          "c10d will use that torchrun's store, and fail if it exits or has the same --rdzv-id");
    }
    return finding;
  }

  Finding usual_port_finding(const PortHolder& holder) const {
    Finding finding{
        .code = Code::port_in_use,
        .severity = holder.listening && holder.clients == 0 && holder.orphaned ? Severity::warning : Severity::info,
        .nodes = {server_.node},
        .summary = fmt::format("PyTorch's usual port, {}, is taken", server_.launch.port.value)};
    describe_holder(holder, finding);
    finding.fix.text = trim(fmt::format("{} Port {} is free, and was tested in its place.",
                                        holder.listening ? finding.fix.text : leave_the_range, trial_.port.port));
    advise(finding.fix, "");
    return finding;
  }

  static void describe_holder(const PortHolder& holder, Finding& finding) {
    const auto age = holder.age ? ", started " + duration_text(*holder.age) + " ago" : "";
    finding.evidence.push_back(
        holder.pid ? fmt::format("pid {} ({}) of user {}{}", *holder.pid, holder.command, holder.owner, age)
                   : fmt::format("A process of user {}, which /proc doesn't show here", holder.owner));
    if (!holder.listening) {
      finding.summary += " by an outgoing connection";

    } else if (holder.clients > 0) {
      finding.summary += fmt::format(" by a live job or service, with {} connected",
                                     count_of(static_cast<std::size_t>(holder.clients), "client"));
      finding.fix.text = "Leave that process alone.";
    } else {
      finding.summary +=
          holder.orphaned
              ? " by what looks like a leftover: it has no clients, and no launcher among its parent processes"
              : " by a process with no clients: a leftover, or a job that still waits for its ranks";
      if (holder.pid)
        finding.fix.text =
            fmt::format("If that process is yours and no longer needed, `kill {}` frees the port.", *holder.pid);
    }
  }

  Finding slow_lookup_finding(const Positions& members) const {
    const auto& lookup = trial_.reaches[members.front()].lookup;
    return {.code = Code::master_unresolved,
            .severity = Severity::warning,
            .nodes = names_at(roster_, members),
            .summary = fmt::format("Resolving the master's name {} takes {}{}", shown(lookup.name),
                                   lookup.timed_out ? "over " : "", duration_text(lookup.took)),
            .fix = {.text = "Use the master's IP address, or repair the name servers in /etc/resolv.conf."}};
  }

  Finding silent_first_finding(const Positions& members) const {
    const auto& reach = trial_.reaches[members.front()];
    return {.code = Code::master_unreachable,
            .severity = Severity::warning,
            .nodes = names_at(roster_, members),
            .summary = fmt::format("The master's name leads first to {}, where nothing answers. The job can wait two "
                                   "minutes before it tries {}, which works",
                                   reach.silent_first()->to.address.text(), reach.decisive()->to.address.text()),
            .evidence = {lookup_text(roster_[members.front()].node, reach.lookup)},
            .fix = {.text = fmt::format("Use {} for the master, or remove the other address from DNS or /etc/hosts.",
                                        reach.decisive()->to.address.text())}};
  }

  // `general` is for a fix that has nothing better to say, and a master that was seen to work is better.
  void advise(Fix& fix, const std::string& general) const {
    if (!remedy_ && fix.text.empty()) fix.text = general;
    if (!remedy_) return;
    const Port port = remedy_->port.port;
    for (Position i = 0; i < roster_.size(); ++i) change_to_working_master(fix, facts_, i);
    const auto what = remedy_->host.empty() ? fmt::format("port {}", port) : host_and_port(remedy_->host, port);

    fix.text = fmt::format("Use {} for the master{}.{}", what, has_quorum(roster_) ? "" : ", on the absent nodes too",
                           fix.text.empty() ? "" : " " + fix.text);
    // That a node reaches its own address says nothing of those that haven't come.
    const bool unwitnessed = !remedy_->host.empty() && node_names(roster_).size() == 1 && !has_quorum(roster_);
    if (!unwitnessed) fix.mark_tried(store_proof(roster_, *remedy_));
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  const StoreTrial& trial_;
  const std::optional<StoreTrial>& remedy_;
  const Member& server_;
};

}  // namespace

Findings store_findings(const ClusterFacts& facts) {
  if (!facts.exam.store) return {};
  return StoreRules(facts, *facts.exam.store).findings();
}

}  // namespace ddpdoctor
