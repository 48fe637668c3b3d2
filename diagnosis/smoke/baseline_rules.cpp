// A baseline that was given and could not be applied has shown nothing.

#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {

namespace {

Findings unless_applied(const RunFacts& facts) {
  const auto& baseline = facts.launch().smoke->baseline;
  const auto own = figures_of(facts);
  Strings unmeasured;
  for (const auto& [network, rate] : baseline->links) {
    if (!own.links.empty() && std::ranges::count(facts.smoke->links, network, &LinkSurvey::network) == 0)
      unmeasured.push_back(network);
  }
  if (!unmeasured.empty()) {
    return {
        not_tested(fmt::format("The baseline has links over {}, and these nodes had none to test", list_of(unmeasured)),
                   "Check whether those ports are up here, or use a baseline of nodes like these.")};
  }
  const bool was_applied =
      std::ranges::any_of(own.links, [&](const auto& link) { return baseline->links.contains(link.first); }) ||
      std::ranges::any_of(device_speeds(facts), [](const DeviceSpeed& device) { return device.baseline > 0; }) ||
      (own.bus_bandwidth && own.group == baseline->group);
  if (was_applied || (own.links.empty() && own.compute.empty() && !own.bus_bandwidth)) return {};
  return {not_tested("The baseline has no figure for anything that was measured here",
                     "Save a new baseline on healthy nodes of the same kind, with the same stages.")};
}

}  // namespace

Findings baseline_findings(const RunFacts& facts) {
  const auto& smoke = facts.launch().smoke.value();
  auto findings = smoke.baseline ? unless_applied(facts) : Findings{};
  if (smoke.was_baseline_busy) {
    findings.push_back(
        {.code = Code::node_busy,
         .severity = Severity::info,
         .summary = "The baseline was saved on busy nodes, so its figures may be too low to compare other nodes with",
         .fix = {.text = "Save a new baseline while those nodes are idle."}});
  }
  return findings;
}

}  // namespace ddpdoctor
