

#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"

namespace ddpdoctor {
namespace {

std::string why_not_found(const Host& host, const std::string& name) {
  if (host.interface_named(name) != nullptr) return "has no address";
  if (IpAddress::parse(name)) return "is an address, where Gloo needs an interface that has it";
  if (name.starts_with('^') || name.starts_with('=')) return "is NCCL's syntax, and Gloo takes only exact names";
  Strings names;
  for (const auto& interface : host.interfaces) {
    if (!interface.addresses.empty()) names.push_back(interface.name);
  }
  if (contains(names, without_strays(name))) return "has stray characters around it";
  return "is not among its interfaces: " + list_of(names, 6);
}

class ChoiceRules {
 public:
  ChoiceRules(const ClusterFacts& facts, const Survey& survey)
      : facts_(facts), roster_(facts.roster), profiles_(facts.exam.profiles), survey_(survey), plan_(survey.plan) {}

  Findings findings() {
    check_names();
    check_hostname_length();
    check_mesh_counts();
    check_families();
    check_loopback();
    check_link_local();
    check_lookup_speed();
    return std::move(findings_);
  }

 private:
  Finding& add(Code code, bool breaks_the_job, const Positions& members, std::string summary) {
    Finding finding{.code = code,
                    .severity = breaks_the_job ? Severity::error : Severity::warning,
                    .nodes = names_at(roster_, members),
                    .summary = std::move(summary),
                    .fix = {.text = name_an_interface(Backend::gloo)}};
    for (const auto i : members) add_unique(finding.evidence, origin_text(i));
    return findings_.emplace_back(std::move(finding));
  }

  std::string hosts(const Positions& members) const { return host_list(names_at(roster_, members)); }

  // Why Gloo chose as it did.
  std::string origin_text(Position member) const {
    const auto& [node, host, profile] = std::tie(roster_[member].node, roster_[member].host, profiles_[member]);
    if (!profile.gloo.not_found.empty()) {
      const auto& name = profile.gloo.not_found.front();
      return fmt::format("{}: {} {}", node, shown(name), why_not_found(host, name));
    }
    if (profile.gloo.basis == Basis::name_too_long)
      return fmt::format("The name {} has {} bytes", host.hostname, host.hostname.size());
    const auto variable = value_of(roster_[member].launch.variables, "GLOO_SOCKET_IFNAME");
    if (profile.gloo.basis == Basis::variable || !profile.own_name) {
      std::vector<IpAddress> addresses;
      for (const auto& device : plan_[member]) addresses.push_back(device.address);
      return fmt::format("{} has GLOO_SOCKET_IFNAME={}, which selects {}", node, shown(variable),
                         addresses_text(addresses));
    }
    const bool foreign = profile.gloo.basis == Basis::fallback && !profile.own_name->addresses.empty();
    return lookup_text(node, *profile.own_name) + (foreign ? ", which is not its own" : "") +
           (variable.empty() ? "" : ", and PyTorch ignores its one-letter GLOO_SOCKET_IFNAME");
  }

  bool advertises(Position member, bool (IpAddress::*is_kind)() const) const {
    return std::ranges::any_of(plan_[member], [&](const NetDevice& device) { return (device.address.*is_kind)(); });
  }

  void check_names() {
    const auto members = positions_where(roster_, [&](Position i) { return !profiles_[i].gloo.not_found.empty(); });
    if (members.empty()) return;
    add(Code::interface_not_found, true, members,
        fmt::format("Gloo will find no interface for {} on {}",
                    shown(profiles_[members.front()].gloo.not_found.front()), hosts(members)));
  }

  void check_hostname_length() {
    const auto members =
        positions_where(roster_, [&](Position i) { return profiles_[i].gloo.basis == Basis::name_too_long; });
    if (members.empty()) return;
    add(Code::hostname_unresolved, true, members,
        "PyTorch can't read a hostname of over 63 bytes, and Gloo chooses its address from the hostname")
        .symptom = R"("File name too long")";
  }

  void check_mesh_counts() {
    std::vector<std::optional<std::string>> counts;
    for (const auto& devices : plan_) {
      counts.push_back(devices.empty() ? std::nullopt : std::optional(count_of(devices.size(), "interface")));
    }
    const auto [usual, members] = disagreement(counts, count_of(1, "interface"));
    if (members.empty()) return;
    add(Code::interface_not_found, true, members,
        fmt::format("Gloo will use {} on {} and {} elsewhere, but it needs the same number of interfaces on every node",
                    counts[members.front()].value_or(""), hosts(members), usual));
  }

  void check_families() {
    // With equal sides, the family by which the nodes reach the master is the one that was meant.
    const auto meant = roster_[facts_.coordinator].control_address.value_or(IpAddress{}).family_name();
    const bool one_node = node_names(roster_).size() == 1;
    const auto meshes = std::ranges::max_element(plan_, {}, &std::vector<NetDevice>::size)->size();
    for (std::size_t mesh = 0; mesh < meshes; ++mesh) {
      std::vector<std::optional<std::string>> families(roster_.size());
      for (Position i = 0; i < roster_.size(); ++i) {
        if (mesh >= plan_[i].size()) continue;
        const auto& address = plan_[i][mesh].address;
        if (one_node || !address.is_loopback()) families[i] = address.family_name();
      }
      const auto [usual, members] = disagreement(families, std::string(meant));
      if (members.empty()) continue;
      const auto rest = positions_where(roster_, [&, &family = usual](Position i) { return families[i] == family; });
      add(Code::address_family_mismatch, true, members,
          fmt::format("Gloo will use {} on {} and {} on {}", families[members.front()].value_or(""), hosts(members),
                      usual, hosts(rest)));
      odd_family_ = members;
      return;
    }
  }

  // A group that is on one node so far may be waiting for others.
  bool expects_other_nodes() const {
    const auto& launch = roster_.front().launch;
    return !has_quorum(roster_) && launch.has_master() && !names_loopback(launch.host.value);
  }

  bool loopback_breaks_the_job(const Positions& members) const {
    const auto is_fatal = [&](const PathFault& fault) {
      return fault.path.to_address.is_loopback() && fault.breaks_the_job();
    };
    const auto differs_in_family = [&](const std::vector<NetDevice>& devices) {
      return !devices.empty() && std::ranges::any_of(members, [&](Position i) {
        return plan_[i].front().address.ipv6 != devices.front().address.ipv6;
      });
    };
    return std::ranges::any_of(survey_.faults, is_fatal) ||
           (odd_family_.empty() && std::ranges::any_of(plan_, differs_in_family));
  }

  void check_loopback() {
    const bool one_node = node_names(roster_).size() == 1;
    if (one_node && !expects_other_nodes()) return;
    const auto all = positions_where(roster_, [&](Position i) { return advertises(i, &IpAddress::is_loopback); });
    const bool breaks = !one_node && loopback_breaks_the_job(all);
    const auto* consequence = breaks     ? "which other nodes can't connect to"
                              : one_node ? "which other nodes can't reach"
                                         : "which works only by luck: in Gloo the node with the higher address opens "
                                           "the connection, so no node connects to this one";
    for (const bool fallback : {false, true}) {
      auto members = all;
      std::erase_if(members, [&](Position i) { return (profiles_[i].gloo.basis == Basis::fallback) != fallback; });
      if (members.empty()) continue;
      const auto address = plan_[members.front()].front().address.text();
      add(fallback && breaks ? Code::hostname_unresolved : Code::loopback_address, breaks, members,
          fmt::format("Gloo will {} the loopback address {} on {}, {}", fallback ? "fall back to" : "advertise",
                      address, hosts(members), consequence));
    }
  }

  void check_link_local() {
    auto members = link_local_members(roster_, plan_);
    std::erase_if(members, [&](Position i) { return contains(odd_family_, i); });
    if (members.empty()) return;
    const auto* fatal = first_where(survey_.faults, [](const PathFault& fault) {
      return fault.path.to_address.is_link_local() && fault.breaks_the_job();
    });
    auto& finding =
        add(Code::unreachable_address, fatal != nullptr, members,
            fmt::format("Gloo will advertise a link-local address on {}, which {}", hosts(members),
                        fatal != nullptr ? "means nothing on the other nodes"
                                         : "works only by luck, where the nodes' interface numbers happen to match"));
    if (fatal != nullptr) finding.evidence.insert(finding.evidence.begin(), describe(roster_, *fatal));
  }

  void check_lookup_speed() {
    const auto members =
        positions_where(roster_, [&](Position i) { return is_slow(profiles_[i].own_name.value_or(Lookup{})); });
    if (members.empty()) return;
    const auto lookup = profiles_[members.front()].own_name.value_or(Lookup{});
    add(Code::hostname_unresolved, false, members,
        fmt::format("Resolving its own hostname takes {}{} on {}, for every process group",
                    lookup.timed_out ? "over " : "", duration_text(lookup.took), hosts(members)))
        .fix.text = "Add the hostname to /etc/hosts, or set GLOO_SOCKET_IFNAME, which spares Gloo the lookup.";
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  const std::vector<Profile>& profiles_;
  const Survey& survey_;
  const AddressPlan& plan_;
  Positions odd_family_;
  Findings findings_;
};

}  // namespace

Findings choice_findings(const ClusterFacts& facts, const Survey& survey) {
  return ChoiceRules(facts, survey).findings();
}

}  // namespace ddpdoctor
