

#include "diagnosis/nccl/rules.h"
#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"
#include "predict/nccl_interfaces.h"

namespace ddpdoctor {
namespace {

constexpr const char* ifname = "NCCL_SOCKET_IFNAME";

std::string why_none(const Host& host, const NcclView& view) {
  const auto& settings = view.settings;
  if (settings.has("NCCL_COMM_ID")) {
    return settings.describe("NCCL_COMM_ID") + (view.comm_id ? " is on none of its subnets" : " names no address");
  }
  const auto value = settings.text(ifname);
  const NcclNameList names(value, limits::meshes);
  const auto* named = first_where(host.interfaces, [&](const Interface& each) { return names.admits(each.name); });
  Strings all;
  for (const auto& interface : host.interfaces) {
    if (!interface.addresses.empty()) all.push_back(interface.name);
  }
  const auto why = named == nullptr && IpAddress::parse(value) ? "is an address, where NCCL needs a name"
                   : value.starts_with("=^")                   ? "must start with ^= rather than =^"
                   : value != without_strays(value)            ? "has stray characters, which count as part of the name"
                   : contains(value, ' ')                      ? "has a space, which counts as part of a name"
                   : named == nullptr                          ? "matches none of " + list_of(all, 6)
                   : named->addresses.empty() ? fmt::format("matches {}, which has no address", named->name)
                   : !named->running          ? fmt::format("matches {}, which is down or has no carrier", named->name)
                                     : "matches no address that suits " + settings.describe("NCCL_SOCKET_FAMILY");
  return settings.describe(ifname) + " " + why;
}

std::string origin_text(const Member& member, const NcclView& view) {
  const auto& settings = view.settings;
  if (!view.bootstrap()) return fmt::format("{}: {}", member.node, why_none(member.host, view));
  const auto& [interface, address] = *view.bootstrap();
  const auto* deciding = settings.has("NCCL_COMM_ID") ? "NCCL_COMM_ID" : ifname;
  const bool forgets_loopback = address.is_loopback() && settings.text(ifname).starts_with('^');
  return fmt::format("{} has {}{}, so NCCL takes {} ({}){}", member.node, settings.describe(deciding),
                     settings.has("NCCL_SOCKET_FAMILY") ? " and " + settings.describe("NCCL_SOCKET_FAMILY") : "",
                     interface, address.text(), forgets_loopback ? ": a list of exclusions must name lo too" : "");
}

class NcclAddressRules {
 public:
  explicit NcclAddressRules(const ClusterFacts& facts)
      : facts_(facts), roster_(facts.roster), views_(facts.exam.nccl) {}

  Findings findings() {
    check_names();
    if (!facts_.exam.nccl_addresses) return std::move(findings_);
    survey_ = *facts_.exam.nccl_addresses;
    const auto spare =
        std::ranges::stable_partition(survey_.faults, [](const PathFault& f) { return f.path.use == PathUse::nccl; });
    const std::vector spare_faults(spare.begin(), spare.end());
    survey_.faults.erase(spare.begin(), spare.end());
    if (node_names(roster_).size() > 1) {
      check_loopback();
      check_link_local();
      check_families();
    }
    check_paths();
    if (findings_.empty()) check_spares(spare_faults);
    for (auto& finding : findings_) add_remedy(finding);
    return std::move(findings_);
  }

 private:
  Finding& add(Code code, Severity severity, const Positions& members, std::string summary) {
    Finding finding{.code = code,
                    .severity = severity,
                    .nodes = names_at(roster_, members),
                    .summary = std::move(summary),
                    .fix = {.text = name_an_interface(Backend::nccl)},
                    .symptom = R"(a hang or an ncclSystemError at the first collective)"};
    for (const auto i : members) add_unique(finding.evidence, origin_text(roster_[i], views_[i]));
    return findings_.emplace_back(std::move(finding));
  }

  std::string hosts(const Positions& members) const { return host_list(names_at(roster_, members)); }

  Positions advertising(bool (IpAddress::*is_kind)() const) const {
    return positions_where(
        roster_, [&](Position i) { return !survey_.plan[i].empty() && (survey_.plan[i].front().address.*is_kind)(); });
  }

  // Takes out the faults that a finding explains, and says whether there were any.
  template <class Predicate>
  bool explain(const Predicate& holds) {
    return std::erase_if(survey_.faults,
                         [&](const PathFault& fault) { return !fault.was_not_tried() && holds(fault.path); }) > 0;
  }

  void check_names() {
    const bool is_used = uses_nccl(roster_);
    const auto members = positions_where(roster_, [&](Position i) {
      const bool was_meant = is_used || views_[i].settings.has(ifname);
      return was_meant && views_[i].is_complete && !views_[i].bootstrap();
    });
    if (members.empty()) return;
    add(Code::interface_not_found, is_used ? Severity::error : Severity::info, members,
        fmt::format("NCCL {} find no interface on {}", is_used ? "will" : "is not used by this job, but would",
                    hosts(members)))
        .symptom = R"(an NCCL "internal error" or "invalid usage", after "Bootstrap : no socket interface found")";
  }

  void check_loopback() {
    const auto members = advertising(&IpAddress::is_loopback);
    // It is no fault between containers that share a network stack.
    if (!explain([&](const Path& path) { return path.to_address.is_loopback(); }) || members.empty()) return;
    add(Code::loopback_address, Severity::error, members,
        fmt::format("NCCL will advertise a loopback address on {}, which other nodes can't connect to",
                    hosts(members)));
  }

  void check_link_local() {
    const auto members = advertising(&IpAddress::is_link_local);
    if (members.empty()) return;
    const bool breaks = explain([&](const Path& path) { return path.to_address.is_link_local(); });
    add(Code::unreachable_address, breaks ? Severity::error : Severity::warning, members,
        fmt::format("NCCL will advertise a link-local address on {}, which {}", hosts(members),
                    breaks ? "means nothing on the other nodes"
                           : "works only by luck, where the nodes' interface numbers happen to match"));
  }

  // Unlike Gloo, NCCL can mix families where each node has a route for both.
  void check_families() {
    std::vector<std::optional<std::string>> families(roster_.size());
    for (const auto i : advertising(&IpAddress::is_routable))
      families[i] = survey_.plan[i].front().address.family_name();
    const auto meant = roster_[facts_.coordinator].control_address.value_or(IpAddress{}).family_name();
    const auto [usual, members] = disagreement(families, std::string(meant));
    const auto lacks_a_route = [](const PathFault& fault) {
      return fault.path.from_address.ipv6 != fault.path.to_address.ipv6 &&
             fault.result.connection.contact == Contact::no_route;
    };
    if (members.empty() || std::ranges::none_of(survey_.faults, lacks_a_route)) return;
    explain([](const Path& path) { return path.from_address.ipv6 != path.to_address.ipv6; });
    add(Code::address_family_mismatch, Severity::error, members,
        fmt::format("NCCL will use {} on {} and {} elsewhere, and not every node has a route for both",
                    *families[members.front()], hosts(members), usual));
  }

  void check_paths() {
    for (auto& finding : path_findings(facts_, survey_)) {
      if (finding.code == Code::unreachable_address) {
        const auto first = std::ranges::find(roster_, finding.nodes.front(), &Member::node) - roster_.begin();
        finding.evidence.insert(finding.evidence.begin(), origin_text(roster_[static_cast<Position>(first)],
                                                                      views_[static_cast<Position>(first)]));
        finding.symptom = "a hang or an ncclSystemError at the first collective";
      }
      findings_.push_back(std::move(finding));
    }
  }

  // Which of its interfaces NCCL takes for data depends on the GPUs, so only a real run can make this an error.
  void check_spares(const std::vector<PathFault>& faults) {
    Positions members;
    Strings evidence;
    for (const auto& fault : faults) {
      if (fault.was_not_tried() || contains(members, fault.path.to)) continue;
      members.push_back(fault.path.to);
      evidence.push_back(describe(roster_, fault));
    }
    const bool spans_nodes = node_names(roster_).size() > 1;
    for (Position i = 0; i < roster_.size() && spans_nodes; ++i) {
      const auto* useless =
          first_where(survey_.plan[i], [](const NetDevice& device) { return device.address.is_link_local(); });
      if (useless == nullptr) continue;
      members.push_back(i);
      add_unique(evidence, fmt::format("{}: {} has only a link-local address", roster_[i].node, useless->interface));
    }
    if (members.empty()) return;
    add(Code::unreachable_address, Severity::warning, members,
        fmt::format("NCCL may also send data through interfaces of {} that other nodes can't reach", hosts(members)))
        .evidence = std::move(evidence);
  }

  void add_remedy(Finding& finding) const {
    const auto& remedy = facts_.exam.nccl_remedy;
    if (!remedy) return;
    for (Position i = 0; i < roster_.size(); ++i) finding.fix.change_all(roster_[i].node, remedy->changes[i]);
    finding.fix.text = is_about_choice(finding)
                           ? "Name the interface that NCCL should use."
                           : "Move NCCL to another network, or repair this one. " + finding.fix.text;
    finding.fix.mark_tried("every path between NCCL's addresses passes");
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  const std::vector<NcclView>& views_;
  Survey survey_;
  Findings findings_;
};

}  // namespace

Findings nccl_address_findings(const ClusterFacts& facts) {
  return facts.exam.nccl.empty() ? Findings{} : NcclAddressRules(facts).findings();
}

}  // namespace ddpdoctor
