#include "tests/unit/sample.h"

#include <fmt/core.h>

#include "diagnosis/smoke/link_outcome.h"
#include "predict/paths.h"
#include "system/crypto.h"
#include "system/text/phrases.h"

namespace ddpdoctor {

IpAddress address(std::string_view text) { return IpAddress::parse(text).value(); }

RunFacts sound_run(int nodes) {
  RunFacts facts;
  auto& store = facts.exam.store.emplace(StoreTrial{.port = {.port = 29500, .listening = true}});
  auto& trial = facts.exam.addresses.emplace(AddressTrial{.gloo = GroupRun{.ranks = nodes}});
  const auto master = address("10.0.0.1");
  for (int rank = 0; rank < nodes; ++rank) {
    const auto name = fmt::format("n{}", rank + 1);
    const auto own = address(fmt::format("10.0.{}.{}", rank / 250, (rank % 250) + 1));
    auto& member = facts.roster.emplace_back(Member{.id = random_id(), .node = name, .control_address = own});
    member.host = {name, name, {{"lo", {{IpAddress::loopback(), 8}}, true}, {"eth0", {{own, 24}}, true}}};
    member.launch = {.launcher = Launcher::ranks,
                     .index = {rank, "RANK"},
                     .count = {nodes, "WORLD_SIZE"},
                     .host = {master.text(), "MASTER_ADDR"},
                     .port = {29500, "MASTER_PORT"}};
    member.master_led_to = facts.roster.front().id;
    facts.exam.profiles.push_back({Lookup{name, {own}}, name, {Basis::hostname, {{"eth0", own}}}});
    store.reaches.push_back({{master.text(), {master}}, {{{master, 29500}, Contact::greeted, member.master_led_to}}});
    trial.survey.plan.push_back({{"eth0", own}});
  }
  return facts;
}

RunFacts smoke_run(int nodes, const Measure& measure, std::size_t rounds) {
  auto facts = sound_run(nodes);
  auto& smoke = facts.smoke.emplace();
  const auto size = facts.roster.size();
  for (Position i = 0; i < size; ++i) {
    facts.roster[i].launch.command = "smoke";
    facts.roster[i].launch.smoke = {{SmokeStage::links, SmokeStage::compute}};
    smoke.nodes.push_back({i});
    smoke.products.push_back({i, {}, "Xeon", ProductOutcome::passed, "", 100e9, 110e9});
  }
  auto& tests = smoke.links.emplace_back(LinkSurvey{std::string(tcp_network)}).tests;
  for (std::size_t round = 0; round < std::min(rounds, round_count(size)); ++round) {
    for (const auto& [a, b] : round_of_pairs(size, round))
      append(tests, {{a, b, false, measure(a, b, false)}, {b, a, false, measure(b, a, false)}});
  }
  return facts;
}

void retest(RunFacts& facts, const Measure& measure) {
  auto& survey = facts.smoke->links.front();
  for (int tests = 0; tests < 1000; ++tests) {
    const auto edge = link_outcome(facts, survey).retest;
    if (!edge) return;
    survey.tests.push_back({edge->from, edge->to, true, measure(edge->from, edge->to, true)});
  }
  throw std::logic_error("the rules never stop asking");
}

void fail_paths(RunFacts& facts, const PathResult& result, const std::function<bool(const Path&)>& fails) {
  auto& trial = facts.exam.addresses.value();
  for (const auto& path : paths_of(facts.roster, trial.survey.plan)) {
    if (fails(path)) trial.survey.faults.push_back({path, result});
  }
  if (!job_can_connect(trial.survey)) trial.gloo.reset();
}

Report report_of(const RunFacts& facts) {
  return {.command = std::string(facts.roster.front().launch.command), .diagnosis = judge(facts), .groups = {{facts}}};
}

std::string verdicts(const RunFacts& facts) {
  Strings lines;
  for (const auto& finding : judge(facts).findings) {
    const auto line =
        fmt::format("{} {} {}", name_of(finding.severity), entry_for(finding.code).id, host_list(finding.nodes));
    lines.emplace_back(trim(line));
  }
  return join(lines, "; ");
}

}  // namespace ddpdoctor
