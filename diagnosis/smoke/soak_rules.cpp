// What changed under a long load.
#include "diagnosis/gpu/names.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

struct Drift {
  const Endurance* of;
  double first;
  double last;
  bool is_grave = false;
  bool has_passed = false;
};

std::vector<Drift> drifts_in(const RunFacts& facts) {
  const auto& smoke = facts.launch().smoke.value();
  const auto [warning, error] = smoke.bars();
  std::vector<Drift> drifts;
  for (const auto& each : facts.smoke->soak->endurances) {
    if (each.network.empty() && !each.gpu && state_of(facts, each.member).load.cpus > busy_cpu_share) continue;
    const Samples first(each.first);
    const Samples last(each.last);
    const auto survey = std::ranges::find(facts.smoke->links, each.network, &LinkSurvey::network);
    const bool is_under_least = survey != facts.smoke->links.end() && carries_the_job(facts, *survey) &&
                                Rate{last.best()} < smoke.least_link && Rate{first.middle()} >= smoke.least_link;
    if (last.are_below(first, last.best()) && (is_under_least || last.best() < first.middle() * (1 - warning))) {
      drifts.push_back(
          {&each, first.middle(), last.best(), is_under_least || last.best() < first.middle() * (1 - error)});
    } else if (each.dip && *each.dip < first.lowest() * (1 - std::max(error, Bars{}.error))) {
      drifts.push_back({.of = &each, .first = first.middle(), .last = *each.dip, .has_passed = true});
    }
  }
  return drifts;
}

Finding drifted(const RunFacts& facts, const Drift& drift) {
  const auto& [member, network, is_outbound, gpu, first, last, dip] = *drift.of;
  const auto& node = facts.roster[member].node;
  const bool is_link = !network.empty();
  const auto text = [&](double rate) { return is_link ? rate_text({rate}) : flops_text(rate); };
  const auto what = is_link ? fmt::format("{} over {}", is_outbound ? "sending" : "receiving", network)
                    : gpu   ? gpu_text(facts, member, *gpu)
                            : "one core";
  // One core's speed also changes with what its neighbours do, and of two nodes either may have slowed.
  const bool is_sure = is_link ? node_names(facts.roster).size() > 2 : gpu.has_value();
  return {.code = is_link ? Code::slow_node : Code::slow_compute,
          .severity = drift.is_grave && is_sure ? Severity::error : Severity::warning,
          .nodes = {node},
          .summary = fmt::format("{} slowed down {} the soak", is_link ? "A node's links" : "A device",
                                 drift.has_passed ? "for a while in" : "during"),
          .evidence = {fmt::format("{}, {}: from {} to {}, which is {}", node, what, text(drift.first),
                                   text(drift.last), share_text(drift.last / drift.first))},
          .fix = {.text = "Look there for heat: a fan, the air flow, or a transceiver. On a cloud, a burst allowance "
                          "may have run out."},
          .is_undetermined = drift.is_grave && is_link && !is_sure,
          .symptom = ""};
}

Findings outage_findings(const RunFacts& facts) {
  const auto& outages = facts.smoke->soak->outages;
  if (outages.empty()) return {};
  std::map<Position, std::set<Position>> partners;
  for (const auto& outage : outages) {
    partners[outage.test.from].insert(outage.test.to);
    partners[outage.test.to].insert(outage.test.from);
  }
  Finding finding{
      .code = Code::link_errors,
      .fix = {.text = "Reseat or replace the cable and transceiver there, and look at the switch port's log."}};
  // Of each path, the end that also failed with more others.
  Positions nodes;
  for (const auto& [network, test, after] : outages) {
    const auto [from, to] = std::pair(partners[test.from].size(), partners[test.to].size());
    if (from >= to) nodes.push_back(test.from);
    if (to >= from) nodes.push_back(test.to);
    finding.is_undetermined |= from == to;
    if (finding.evidence.size() == most_evidence) continue;
    finding.evidence.push_back(
        fmt::format("{} -> {} over {}, after {}: {}", facts.roster[test.from].node, facts.roster[test.to].node, network,
                    duration_text(after), test.result.error.empty() ? rate_text(test.result.rate) : test.result.error));
  }
  finding.summary = fmt::format("Links flapped: paths that had worked carried almost no data in {}",
                                count_of(outages.size(), "test"));
  finding.nodes = names_at(facts.roster, nodes);
  if (finding.is_undetermined) finding.severity = Severity::warning;
  finding.brief = "links flap on " + host_list(finding.nodes);
  return {finding};
}

}  // namespace

Findings soak_findings(const RunFacts& facts) {
  if (!facts.smoke->soak) return {};
  auto findings = outage_findings(facts);
  for (const auto& drift : drifts_in(facts)) add_or_join(findings, drifted(facts, drift));
  for (auto& finding : findings) {
    if (finding.brief.empty()) finding.brief = host_list(finding.nodes) + " slowed down under load";
  }
  return findings;
}

StageSummary soak_stage(const RunFacts& facts) {
  if (!facts.smoke || !facts.smoke->soak) return skipped("not reached");
  const auto& soak = *facts.smoke->soak;
  if (soak.endurances.empty()) return skipped("there was no link or device to load");
  double least = 1;
  for (const auto& each : soak.endurances) {
    if (!Samples(each.last).are_enough()) return skipped("it was too short to show a slowdown; raise --soak");
    least = std::min(least, Samples(each.last).best() / Samples(each.first).middle());
  }
  return {true, fmt::format("{} in {}; the worst link or device ended at {} of its starting rate; {}",
                            count_of(static_cast<std::size_t>(soak.rounds), "round"), duration_text(soak.took),
                            share_text(least), count_of(soak.outages.size(), "outage"))};
}

}  // namespace ddpdoctor
