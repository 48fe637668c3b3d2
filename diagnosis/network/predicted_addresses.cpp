

#include "diagnosis/nccl/rules.h"
#include "diagnosis/network/path_faults.h"
#include "diagnosis/network/rules.h"
#include "predict/paths.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

// Only NCCL dials from one family to the other.
bool lacks_the_family(const Roster& roster, const Path& path) {
  const auto can_send = [&](const Interface& interface) {
    return std::ranges::any_of(interface.addresses, [&](const InterfaceAddress& own) {
      return own.address.ipv6 == path.to_address.ipv6 && own.address.is_routable();
    });
  };
  return path.use == PathUse::nccl && path.from_address.is_routable() && path.to_address.is_routable() &&
         std::ranges::none_of(roster[path.from].host.interfaces, can_send);
}

Survey certain_faults(const Roster& roster, AddressPlan plan, Backend backend) {
  Survey survey{.plan = std::move(plan), .backend = backend};
  for (const auto& path : paths_of(roster, survey.plan, backend)) {
    if (leads_home(roster, path)) {
      survey.faults.push_back({path, {.outcome = PathOutcome::leads_home}});
    } else if (lacks_the_family(roster, path)) {
      survey.faults.push_back({path, {.connection = {.contact = Contact::no_route}}});
    }
  }
  return survey;
}

bool has_a_shared_address(const PathFault& fault) {
  return fault.result.outcome == PathOutcome::leads_home && fault.path.to_address.is_routable() &&
         fault.path.use != PathUse::nccl_spare;
}

// The rules for tried paths would clear an address that the untried ones seem to reach, and blame its victims too.
Findings shared_address_findings(const Roster& roster, const Survey& survey) {
  auto faults = those(survey.faults, has_a_shared_address);
  if (faults.empty()) return {};
  std::ranges::stable_partition(faults, &PathFault::breaks_the_job);
  Finding finding{.code = Code::unreachable_address,
                  .severity = faults.front().breaks_the_job() ? Severity::error : Severity::warning};
  Positions members;
  for (const auto& fault : faults) {
    members.push_back(fault.path.to);
    if (finding.evidence.size() < most_evidence) add_unique(finding.evidence, describe(roster, fault));
  }
  finding.nodes = names_at(roster, members);
  finding.summary = fmt::format("{} will advertise an address on {} that other nodes have too",
                                title_of(survey.backend), host_list(finding.nodes));
  finding.fix.text = name_an_interface(survey.backend);
  return {finding};
}

}  // namespace

Findings predicted_address_findings(ClusterFacts facts) {
  const auto& roster = facts.roster;
  Findings findings;
  if (!facts.exam.profiles.empty()) {
    const auto survey = certain_faults(roster, gloo_plan(facts.exam.profiles), Backend::gloo);
    add_at(Stage::addresses, choice_findings(facts, survey), findings);
    add_at(Stage::addresses, shared_address_findings(roster, survey), findings);
  }
  if (!facts.exam.nccl.empty() && uses_nccl(roster)) {
    auto& survey =
        facts.exam.nccl_addresses.emplace(certain_faults(roster, nccl_plan(roster, facts.exam.nccl), Backend::nccl));
    add_at(Stage::nccl, shared_address_findings(roster, survey), findings);
    std::erase_if(survey.faults, has_a_shared_address);
    add_at(Stage::nccl, nccl_address_findings(facts), findings);
  }
  return findings;
}

}  // namespace ddpdoctor
