
#include "diagnosis/merge/unmet_groups.h"
#include "diagnosis/network/path_faults.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

// What kept a group from the master's node.
enum class Barrier : std::uint8_t { other_port, unresolved, other_address, firewall, no_way, other_time };

// A group's way to the master, as its coordinator saw it.
struct Outsider {
  std::size_t group = 0;
  Positions members;  // in the reunion's roster
  const Member* speaker = nullptr;
  const Reach* reach = nullptr;  // null where it made no attempt
  std::optional<IpAddress> target;

  const ConnectAttempt* connection() const { return reach != nullptr ? reach->decisive() : nullptr; }
};

// By the nodes' own clocks, and with a margin for them. Nothing where a report doesn't say.
std::optional<bool> overlapped(const GroupRecord& one, const GroupRecord& other) {
  if (!one.time || !other.time) return std::nullopt;
  const auto start = std::max(*one.time - one.facts.waited, *other.time - other.facts.waited);
  const auto shared = std::min(*one.time, *other.time) - start;
  return shared > 1s ? std::optional(true) : shared < 0s ? std::optional(false) : std::nullopt;
}

class SeparationRules {
 public:
  explicit SeparationRules(const JointRun& joint_run) : joint_run_(joint_run), roster_(joint_run.facts.roster) {
    for (std::size_t group = 0; group < joint_run.groups.size(); ++group) outsiders_.push_back(outsider_of(group));
  }

  Separation separation() {
    if (std::ranges::all_of(
            roster_, [](const Member& each) { return !each.launch.store_file.empty() && !each.launch.has_master(); })) {
      judge_store_files();
    } else if (const auto homes = find_homes(); homes.size() > 1 && !roster_[homes.front()].launch.is_numbered()) {
      judge_rivals(homes);
    } else if (!homes.empty()) {
      judge_ways_to(homes.front());
    } else {
      judge_absent_master();
    }
    note_times();
    return std::move(result_);
  }

 private:
  Outsider outsider_of(std::size_t group) const {
    const auto& facts = joint_run_.groups[group].facts;
    Outsider outsider{group, positions_where(roster_, [&](Position i) { return joint_run_.group_of[i] == group; }),
                      &facts.roster[facts.coordinator]};
    if (facts.exam.store) outsider.reach = &facts.exam.store->reaches[facts.coordinator];
    if (facts.join_attempt && facts.join_attempt->job_port) outsider.reach = &*facts.join_attempt->job_port;
    outsider.target = IpAddress::parse(outsider.speaker->launch.host.value);
    if (const auto* connection = outsider.connection()) {
      outsider.target = connection->to.address;
    } else if (outsider.reach != nullptr && !outsider.reach->lookup.addresses.empty()) {
      outsider.target = outsider.reach->lookup.addresses.front();
    }
    return outsider;
  }

  // The members that should serve the store: number 0, or with no numbers, those that the master address leads to.
  Positions find_homes() const {
    const auto found = positions_where(roster_, [&](Position i) {
      const auto& launch = roster_[i].launch;
      return launch.is_numbered() ? launch.index.value == 0 : roster_[i].master_led_to == roster_[i].id;
    });
    // Of several, the one that the others were looking for.
    const auto* sought = first_where(found, [&](Position i) {
      return std::ranges::any_of(outsiders_, [&](const Outsider& each) {
        return each.group != joint_run_.group_of[i] && each.target && each.target->is_routable() &&
               roster_[i].host.is_local(*each.target);
      });
    });
    return sought != nullptr ? Positions{*sought} : found;
  }

  // Nothing where its own report says it best, or no report does.
  std::optional<Barrier> barrier_for(const Outsider& outsider, Position home) const {
    const auto& [own, master] = std::tie(joint_run_.groups[outsider.group], roster_[home]);
    const auto& speaker = *outsider.speaker;
    if (!speaker.launch.has_master() || !master.launch.has_master()) return std::nullopt;
    if (own.facts.join_attempt && !own.facts.join_attempt->refusal.empty()) return std::nullopt;
    if (!outsider.target) return outsider.reach != nullptr ? std::optional(Barrier::unresolved) : std::nullopt;
    const bool is_same_node = speaker.node == master.node;
    if (!master.host.is_local(*outsider.target) || (!is_same_node && speaker.host.is_local(*outsider.target)))
      return Barrier::other_address;
    if (speaker.launch.port.value != master.launch.port.value) return Barrier::other_port;
    const auto* connection = outsider.connection();
    if (connection == nullptr) return std::nullopt;
    // Only the master's own card shows that packets get there: a router or a cloud may answer for any address.
    const auto& mac = connection->route.neighbour_mac;
    const bool got_there = !mac.empty() && std::ranges::count(master.host.interfaces, mac, &Interface::mac) > 0;
    const auto was_together = overlapped(own, joint_run_.groups[joint_run_.group_of[home]]);
    const bool was_stopped = is_one_of(connection->contact, {Contact::silent, Contact::unreachable}) ||
                             (connection->contact == Contact::refused && was_together == true);
    if (was_stopped) return got_there ? Barrier::firewall : Barrier::no_way;
    if (connection->contact == Contact::no_route) return Barrier::no_way;
    return was_together == false ? std::optional(Barrier::other_time) : std::nullopt;
  }

  // One of the master's addresses that is on a network of this host's.
  static std::optional<IpAddress> address_in_reach(const Host& master, const Host& host) {
    for (const auto& address : master.usable_addresses()) {
      for (const auto& interface : host.interfaces) {
        const auto covers = [&](const InterfaceAddress& own) { return own.covers(address); };
        if (!host.is_local(address) && std::ranges::any_of(interface.addresses, covers)) return address;
      }
    }
    return std::nullopt;
  }

  std::string attempt_text(const Outsider& outsider) const {
    const auto& node = outsider.speaker->node;
    const auto* connection = outsider.connection();
    const bool has_name = outsider.reach != nullptr && !IpAddress::parse(outsider.reach->lookup.name);
    auto text = has_name ? lookup_text(node, outsider.reach->lookup) : node;
    if (!outsider.target) return text;
    const auto* owner =
        outsider.speaker->host.is_local(*outsider.target)
            ? outsider.speaker
            : first_where(roster_, [&](const Member& each) { return each.host.is_local(*outsider.target); });
    text += fmt::format(": {} belongs to {}", outsider.target->text(),
                        owner != nullptr ? owner->node : "none of these nodes");
    if (connection == nullptr || connection->was_accepted()) return text;
    return fmt::format("{}, and the connection to its port {} {}", text, connection->to.port,
                       contact_text(connection->contact));
  }

  static Finding finding_for(Barrier barrier, const std::string& nodes, const Member& first, const Member& master) {
    const auto port = master.launch.port.value;
    const auto finding = [](Code code, std::string summary, std::string advice) {
      return Finding{.code = code, .summary = std::move(summary), .fix = {.text = std::move(advice)}};
    };
    switch (barrier) {
      case Barrier::other_port:
        return finding(Code::master_unreachable,
                       fmt::format("The master's port is {} on {}, but {} on {}", port, master.node,
                                   first.launch.port.value, first.node),
                       "Give every node the same port.");
      case Barrier::unresolved:
        return finding(Code::master_unresolved, "The master's name doesn't resolve on " + nodes, master_advice(master));
      case Barrier::other_address:
        return finding(
            Code::master_not_local,
            fmt::format("On {}, the master address doesn't lead to {}, the master's node", nodes, master.node),
            master_advice(master));
      case Barrier::firewall:
        return finding(
            Code::port_blocked,
            fmt::format("{} reached the network card of {}, but a firewall stops connections to port {}", nodes,
                        master.node, port),
            fmt::format("Ask the administrator to allow TCP from {} to port {} of {}, and to the ephemeral ports "
                        "of every node, which carry the data.",
                        nodes, port, master.node));
      case Barrier::no_way:
        return finding(
            Code::master_unreachable,
            fmt::format("The master address is that of {}, but {} can't reach it over the network", master.node, nodes),
            "Look for a missing route, separate networks or a firewall between them.");
      case Barrier::other_time:
        break;
    }
    return finding(
        Code::missing_ranks,
        fmt::format("By their clocks, the doctors on {} did not run while that on {} did", nodes, master.node),
        "Start ddpdoctor on all nodes within --timeout seconds of each other, or raise --timeout.");
  }

  void suggest_master(Barrier barrier, const Member& member, const Outsider& outsider, const Member& master,
                      Fix& fix) const {
    if (barrier == Barrier::other_port) return change_master(fix, member, "", master.launch.port.value);
    if (barrier == Barrier::firewall || barrier == Barrier::other_time) return;
    const auto address = address_in_reach(master.host, member.host);
    if (!address || address == outsider.target) return;
    fix.text = fmt::format("Use {} for the master: it is {}'s, and on a network that they share.", address->text(),
                           master.node);
    change_master(fix, member, address->text(), master.launch.port.value);
    // Rank 0 connects to its own store through the same setting.
    if (const auto& own = outsiders_[joint_run_.group_of[*position_of(roster_, master.id)]];
        !own.target || !master.host.is_local(*own.target)) {
      change_master(fix, master, address->text(), master.launch.port.value);
    }
  }

  void judge_ways_to(Position home) {
    const auto& master = roster_[home];
    const auto& hosts = outsiders_[joint_run_.group_of[home]];
    std::map<Barrier, std::vector<const Outsider*>> stopped;
    for (const auto& outsider : outsiders_) {
      if (&outsider == &hosts) continue;
      if (const auto barrier = barrier_for(outsider, home)) stopped[*barrier].push_back(&outsider);
    }
    for (const auto& [barrier, outsiders] : stopped) {
      Positions members;
      for (const auto* outsider : outsiders) append(members, outsider->members);
      const auto nodes = names_at(roster_, members);
      auto finding = finding_for(barrier, host_list(nodes), roster_[members.front()], master);
      for (const auto* outsider : outsiders) {
        result_.explained.insert(outsider->group);
        add_unique(finding.evidence, attempt_text(*outsider));
        for (const auto i : outsider->members) suggest_master(barrier, roster_[i], *outsider, master, finding.fix);
      }
      // What stops every other node is the master's, and otherwise a firewall may be at either end.
      const bool stops_all = members.size() + 1 == roster_.size();
      const bool is_masters = finding.fix.env.contains(master.node) || finding.fix.flags.contains(master.node);
      if (is_masters) result_.explained.insert(hosts.group);
      const bool is_only_the_masters = stops_all && (is_masters || barrier == Barrier::firewall);
      if (barrier != Barrier::other_time && !is_only_the_masters) finding.nodes = nodes;
      if (is_masters || barrier == Barrier::firewall) add_unique(finding.nodes, master.node);
      result_.findings.push_back(std::move(finding));
    }
  }

  // Nothing says which of them was meant, so none is the others' victim.
  void judge_rivals(const Positions& homes) {
    const auto nodes = names_at(roster_, homes);
    Finding finding{
        .code = Code::master_not_local,
        .nodes = nodes,
        .summary = fmt::format("On each of {}, the master address leads to that node itself", host_list(nodes)),
        .fix = {.text = "Give every node the same master, by an address that the others reach."}};
    for (const auto i : homes) {
      result_.explained.insert(joint_run_.group_of[i]);
      add_unique(finding.evidence, attempt_text(outsiders_[joint_run_.group_of[i]]));
    }
    const auto& chosen = roster_[homes.front()];
    if (const auto address = address_in_reach(chosen.host, roster_[homes.back()].host)) {
      finding.fix.text += fmt::format(" This fix uses {} as the master.", chosen.node);
      for (const auto& member : roster_) change_master(finding.fix, member, address->text(), chosen.launch.port.value);
    }
    result_.findings.push_back(std::move(finding));
  }

  void judge_absent_master() {
    const auto is_foreign = [&](const Outsider& each) { return each.target && !has_address(roster_, *each.target); };
    const bool is_whole = has_quorum(roster_);
    if (is_whole && !std::ranges::all_of(outsiders_, is_foreign)) return;
    auto finding =
        is_whole ? Finding{.code = Code::master_not_local,
                           .summary = "The master address belongs to none of the job's nodes",
                           .fix = {.text = master_advice(roster_.front())}}
                 : Finding{.code = Code::missing_ranks,
                           .summary = "None of these reports is from the master's node",
                           .fix = {.text = "Run `ddpdoctor report` again with that node's report too. If no doctor ran "
                                           "there, start one, and make sure that the master address is that node's."}};
    for (const auto& outsider : outsiders_) {
      if (!outsider.target) continue;
      result_.explained.insert(outsider.group);
      finding.evidence.push_back(attempt_text(outsider));
    }
    if (!finding.evidence.empty()) result_.findings.push_back(std::move(finding));
  }

  void note_times() {
    const auto& groups = joint_run_.groups;
    const auto apart = positions_where(roster_, [&](Position i) {
      const auto& own = groups[joint_run_.group_of[i]];
      return &own != &groups.front() && overlapped(own, groups.front()) == false;
    });
    if (apart.empty()) return;
    result_.notes.push_back(
        fmt::format("By their clocks, the doctors on {} did not wait while those on {} did. If these are reports of "
                    "different attempts, the findings may not hold",
                    host_list(names_at(roster_, apart)), host_list(node_names(groups.front().facts.roster))));
  }

  // Doctors that share the folder see each other's peer files, even where they can't connect.
  void judge_store_files() {
    const auto& first = joint_run_.groups.front();
    const auto& path = outsiders_.front().speaker->launch.store_file;
    Positions blind;
    for (const auto& outsider : outsiders_) {
      const auto& own = joint_run_.groups[outsider.group];
      const bool saw_cards = own.facts.join_attempt && !own.facts.join_attempt->unreached_peers.empty();
      if (&own != &first && !saw_cards && outsider.speaker->launch.store_file == path &&
          overlapped(first, own).value_or(false))
        append(blind, outsider.members);
    }
    if (blind.empty()) return;
    const auto nodes = names_at(roster_, blind);
    const auto others = names_at(roster_, outsiders_.front().members);
    result_.findings.push_back(
        {.code = Code::file_store_not_shared,
         .nodes = others.size() > 1 ? nodes : node_names(roster_),
         .summary =
             fmt::format("{} is not the same file on {} and on {}", shown(path), host_list(others), host_list(nodes)),
         .evidence =
             {"Their doctors waited at the same time, and did not see the marker files that each wrote next to it"},
         .fix = {.text = "Use a path on a file system that all nodes share, or tcp:// or env://."}});
  }

  const JointRun& joint_run_;
  const Roster& roster_;
  std::vector<Outsider> outsiders_;  // by group
  Separation result_;
};

}  // namespace

Separation separation_of(const JointRun& joint_run) { return SeparationRules(joint_run).separation(); }

}  // namespace ddpdoctor
