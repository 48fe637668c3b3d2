
#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"

namespace ddpdoctor {
namespace {

// Every finding gets the whole change, since only the whole was tried.
void add_remedy(const Roster& roster, const AddressPlan& current, const AddressTrial& remedy, Finding& finding) {
  const auto& plan = remedy.survey.plan;
  for (Position i = 0; i < roster.size(); ++i) {
    if (plan[i] == current[i]) continue;
    finding.fix.change(roster[i].node, "GLOO_SOCKET_IFNAME",
                       remedy.unsets_ifname ? std::nullopt : std::optional(ifname_value(plan[i])));
  }
  finding.fix.text = !is_about_choice(finding) ? "Move Gloo to another network, or repair this one. " + finding.fix.text
                     : remedy.unsets_ifname
                         ? "Unset GLOO_SOCKET_IFNAME, so that Gloo takes the address of each hostname."
                         : "Name the interface that Gloo should use.";
  if (remedy.gloo && remedy.gloo_passed()) finding.fix.mark_tried(gloo_proof(*remedy.gloo));
}

// With no peer to test against, the interface toward the master is the best advice, and stays unproven.
void suggest_route(const ClusterFacts& facts, Finding& finding) {
  if (!facts.join_attempt || !facts.join_attempt->job_port) return;
  const auto& self = facts.roster.front();
  for (const auto& address : facts.join_attempt->job_port->lookup.addresses) {
    const Interface* own = self.host.interface_with(address);
    const ConnectAttempt* connection = facts.join_attempt->job_port->decisive();
    const auto name = own != nullptr ? own->name : connection != nullptr ? connection->route.interface : "";
    // A name selects the interface's first address, which on lo is of no use to others.
    const Interface* named = self.host.interface_named(name);
    if (named == nullptr || named->addresses.empty() || !named->addresses.front().address.is_routable()) continue;
    finding.fix.text = "Name the interface toward the master.";
    return finding.fix.change(self.node, "GLOO_SOCKET_IFNAME", ifname_value({{name}}));
  }
}

}  // namespace

bool is_about_choice(const Finding& finding) {
  return !is_one_of(finding.code, {Code::port_blocked, Code::mtu_black_hole, Code::data_corruption, Code::slow_link,
                                   Code::route_mismatch});
}

Findings address_findings(const ClusterFacts& facts) {
  const auto& exam = facts.exam;
  if (!exam.addresses) return {};
  const auto& survey = exam.addresses->survey;
  auto findings = choice_findings(facts, survey);
  append(findings, path_findings(facts, survey));
  if (!exam.address_remedy) {
    for (auto& finding : findings) suggest_route(facts, finding);
    return findings;
  }
  const auto& remedy = *exam.address_remedy;
  if (badness(facts.roster, remedy.survey).first > 0) return findings;

  bool must_move = false;
  for (auto& finding : findings) {
    if (!is_about_choice(finding) && !remedy.survey.faults.empty()) continue;
    add_remedy(facts.roster, survey.plan, remedy, finding);
    must_move = must_move || finding.is_error();
  }
  // A bad choice can hide the faults of the network that the job must move to.
  for (auto& hidden : must_move ? path_findings(facts, remedy.survey) : Findings{}) {
    std::erase_if(findings, [&](const Finding& known) { return known.code == hidden.code; });
    findings.push_back(std::move(hidden));
  }
  return findings;
}

}  // namespace ddpdoctor
