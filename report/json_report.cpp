#include "report/json_report.h"

#include "system/json.h"

namespace ddpdoctor {
namespace {

constexpr int schema = 1;

Json nodes_json(const RunFacts& facts) {
  Json nodes = Json::array();
  std::map<std::string, std::size_t> listed;
  const auto first = first_ranks(facts.roster);
  for (Position i = 0; i < facts.roster.size(); ++i) {
    const auto& member = facts.roster[i];
    const auto [entry, is_new] = listed.try_emplace(member.node, nodes.size());
    if (is_new) {
      Json gloo;
      if (i < facts.exam.profiles.size() && !facts.exam.profiles[i].gloo.devices.empty()) {
        const auto& device = facts.exam.profiles[i].gloo.devices.front();
        gloo = {{"interface", device.interface}, {"address", device.address.text()}};
      }
      nodes.push_back({{"name", member.node}, {"ranks", Json::array()}, {"gloo", gloo}, {"nccl", nullptr}});
    }
    auto& ranks = nodes[entry->second]["ranks"];
    const bool is_one_rank = member.launch.launcher == Launcher::ranks;
    for (int local = 0; local < member.launch.local_ranks; ++local) {
      ranks.push_back(is_one_rank ? member.launch.index.value.value_or(first[i]) : first[i] + local);
    }
  }
  return nodes;
}

Json finding_json(const Finding& finding) {
  return {{"code", entry_for(finding.code).id}, {"severity", name_of(finding.severity)},
          {"stage", name_of(finding.stage)},    {"nodes", finding.nodes},
          {"summary", finding.summary},         {"evidence", finding.evidence},
          {"fix", save_json(finding.fix)}};
}

}  // namespace

std::string json_report(const RunFacts& facts, const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const auto& finding : diagnosis.findings) findings.push_back(finding_json(finding));
  const Json report{{"schema", schema},
                    {"command", "check"},
                    {"version", DDPDOCTOR_VERSION},
                    {"verdict", name_of(diagnosis.verdict)},
                    {"summary", diagnosis.summary},
                    {"nodes", nodes_json(facts)},
                    {"stages", save_json(diagnosis.stages)},
                    {"findings", findings},
                    {"launch", save_json(diagnosis.launch)},
                    {"notes", diagnosis.notes},
                    {"facts", save_json(facts)}};
  return json_text(report, 2) + "\n";
}

}  // namespace ddpdoctor
