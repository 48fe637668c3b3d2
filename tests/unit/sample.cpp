#include "tests/unit/sample.h"

#include <fmt/core.h>

#include "diagnosis/smoke/links.h"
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

Wiring::Wiring(const Measure& measure)
    : run([=](const std::vector<Edge>& edges, bool is_alone) {
        std::vector<LinkResult> results;
        results.reserve(edges.size());
        for (const auto [from, to] : edges) results.push_back(measure(from, to, is_alone));
        return results;
      }) {}

namespace {

void run_round(RunFacts& facts, const Wiring& network, const NextTests& next, bool is_alone) {
  auto& tests = facts.smoke->links.front().tests;
  const int round = tests.empty() ? 1 : tests.back().round + 1;
  const auto results = network.run(next.edges, is_alone);
  for (std::size_t i = 0; i < results.size(); ++i)
    tests.push_back({next.edges[i].from, next.edges[i].to, is_alone, results[i], next.purpose, round});
}

}  // namespace

RunFacts smoke_run(int nodes, const Wiring& network, std::size_t rounds) {
  auto facts = sound_run(nodes);
  auto& smoke = facts.smoke.emplace();
  const auto size = facts.roster.size();
  for (Position i = 0; i < size; ++i) {
    facts.roster[i].launch.command = "smoke";
    facts.roster[i].launch.smoke = {{SmokeStage::links, SmokeStage::compute}};
    smoke.nodes.push_back({i});
    smoke.products.push_back({i, {}, "Xeon", ProductOutcome::passed, "", 100e9, 110e9});
  }
  smoke.links.push_back({std::string(tcp_network)});
  for (std::size_t round = 0; round < std::min(rounds, survey_rounds(size)); ++round) {
    NextTests there;
    NextTests back;
    for (const auto& [a, b] : survey_round(size, round)) {
      there.edges.push_back({a, b});
      back.edges.push_back({b, a});
    }
    run_round(facts, network, there, false);
    run_round(facts, network, back, false);
  }
  return facts;
}

int retest(RunFacts& facts, const Wiring& network, std::optional<int> most_rounds) {
  for (int rounds = 0; rounds < 1000; ++rounds) {
    const auto next = links_of(facts, facts.smoke->links.front()).next;
    if (next.edges.empty() || rounds == most_rounds) return rounds;
    run_round(facts, network, next, next.purpose == LinkPurpose::survey);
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
