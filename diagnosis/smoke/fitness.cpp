

#include "diagnosis/launch/rules.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

// A port that is taken, or a wrong rank, says nothing against the node that has it.
bool is_about_nodes(const Finding& finding) {
  const bool is_of_settings = finding.stage == Stage::launch || finding.stage == Stage::rendezvous;
  return !is_of_settings || finding.trips(Stage::addresses) || finding.trips(Stage::nccl) ||
         is_one_of(finding.code, {Code::peer_died, Code::rank_stalled, Code::missing_ranks, Code::host_unreachable});
}

bool is_a_nodes_error(const Finding& finding) { return finding.is_error() && is_about_nodes(finding); }

// Memory that is taken may be another job's, and what the check or the links show on every node singles out none.
bool condemns(const Finding& finding, std::size_t nodes) {
  const bool is_on_all = nodes > 1 && finding.nodes.size() >= nodes &&
                         (finding.stage < Stage::links || finding.code == Code::slow_node) &&
                         finding.stage != Stage::launch && finding.code != Code::node_mismatch;
  return !finding.is_undetermined && !is_on_all &&
         !is_one_of(finding.code, {Code::gpu_out_of_memory, Code::host_out_of_memory});
}

template <class Predicate>
std::set<std::string> nodes_of(const Findings& findings, const Predicate& counts) {
  std::set<std::string> nodes;
  for (const auto& finding : findings) {
    if (counts(finding)) nodes.insert(finding.nodes.begin(), finding.nodes.end());
  }
  return nodes;
}

// Those that a stage of their own was asked for, and did not reach.
std::set<std::string> untested_nodes(const RunFacts& facts) {
  const auto names = node_names(facts.roster);
  if (!facts.smoke) return {names.begin(), names.end()};
  const auto& roster = facts.roster;
  std::set<std::string> untested;
  if (facts.launch().smoke->has(SmokeStage::links) && names.size() > 1) untested = {names.begin(), names.end()};
  for (const auto& survey : facts.smoke->links) {
    for (const auto& test : survey.tests) untested.erase(roster[test.from].node);
  }
  for (const auto& product : facts.smoke->products) {
    if (product.outcome == ProductOutcome::untested) untested.insert(roster[product.member].node);
  }
  return untested;
}

std::string brief_of(const Finding& finding) {
  const auto code = entry_for(finding.code).id;
  if (finding.leaves_nodes_alone) return "other processes are using the GPUs of " + host_list(finding.nodes);
  if (finding.is_undetermined && finding.code == Code::node_busy)
    return "noise or other work kept " + host_list(finding.nodes) + " from being judged";
  if (!finding.brief.empty()) return finding.brief;
  return finding.nodes.empty() ? std::string(code) : fmt::format("{} on {}", code, host_list(finding.nodes));
}

bool bears_on_fitness(const Finding& finding) {
  return !finding.ignored_as && (finding.severity != Severity::info || finding.is_undetermined);
}

std::string headline_of(const Fitness& fitness, const Findings& findings) {
  constexpr std::size_t most_briefs = 3;
  const auto all = fitness.good.size() + fitness.bad.size() + fitness.undetermined.size();
  Strings parts{fmt::format("{} of {} {} fit", fitness.good.size(), count_of(all, "node"),
                            fitness.good.size() == 1 || all == 1 ? "is" : "are")};
  if (!fitness.undetermined.empty())
    parts.front() += fmt::format(", {} could not be judged", fitness.undetermined.size());
  auto telling =
      those(findings, [](const Finding& each) { return bears_on_fitness(each) && each.code != Code::not_tested; });
  std::ranges::stable_sort(telling, {}, &Finding::severity);
  for (const auto& finding : telling) add_unique(parts, parts.size() <= most_briefs ? brief_of(finding) : "and more");
  return join(parts, "; ");
}

}  // namespace

bool is_tested_in_parts(const Roster& roster) {
  const auto& smoke = roster.front().launch.smoke;
  return smoke && roster.size() > 1 && total_ranks(roster) > std::min(smoke->group_size, limits::ranks);
}

Positions unblamed_members(const Roster& roster, const Findings& findings) {
  const auto blamed =
      nodes_of(findings, [](const Finding& each) { return is_a_nodes_error(each) || each.leaves_nodes_alone; });
  return positions_where(roster, [&](Position i) { return !blamed.contains(roster[i].node); });
}

Positions linkable_nodes(const RunFacts& facts, const Findings& findings) {
  const Survey* addresses = sweep_addresses(facts);
  if (addresses == nullptr) return {};
  const auto cut_off = nodes_of(findings, [](const Finding& finding) {
    const bool is_of_paths = finding.stage == Stage::addresses || finding.stage == Stage::nccl;
    const bool closes_a_path = is_of_paths && is_one_of(finding.code, {Code::port_blocked, Code::unreachable_address});
    return finding.stage < Stage::links && (is_a_nodes_error(finding) || closes_a_path);
  });
  Positions nodes;
  for (const auto& members : members_by_node(facts.roster)) {
    const auto i = members.front();
    if (!cut_off.contains(facts.roster[i].node) && !addresses->plan[i].empty()) nodes.push_back(i);
  }
  return nodes;
}

std::string why_no_group_test(const RunFacts& team, const Findings& findings) {
  const auto backend = backend_of(team.roster);
  const auto is_earlier_error = [](const Finding& each) { return each.is_error() && each.stage < Stage::collective; };
  return why_no_ranks(team, backend, tensors_of(team.roster), std::ranges::any_of(findings, is_earlier_error),
                      is_tested_in_parts(team.roster));
}

Fitness fitness_of(const RunFacts& facts, const Diagnosis& diagnosis) {
  const auto& findings = diagnosis.findings;
  const auto count = node_names(facts.roster).size();
  const auto bad =
      nodes_of(findings, [&](const Finding& each) { return is_a_nodes_error(each) && condemns(each, count); });
  auto doubtful = nodes_of(findings, [](const Finding& each) {
    return is_a_nodes_error(each) || (each.is_undetermined && !each.ignored_as);
  });
  doubtful.merge(untested_nodes(facts));
  for (const auto& absentee : facts.absentees) doubtful.insert(absentee.host);
  // A failure of the group that names nobody may be anybody's, and so may what was not tested.
  const auto is_anybodys = [](const Finding& each) {
    return each.is_error() && each.nodes.empty() && each.stage > Stage::rendezvous;
  };
  const auto was_left_out = [](const StageResult& stage) {
    return stage.name >= Stage::links && stage.status == Status::skipped && stage.is_needed;
  };
  const bool is_all_in_doubt = diagnosis.verdict == Verdict::incomplete || !facts.departures.empty() ||
                               !is_majority(facts) || std::ranges::any_of(findings, is_anybodys) ||
                               std::ranges::any_of(diagnosis.stages, was_left_out);

  // A finding names a node that is not in the roster as its launcher does, unless it once was.
  std::map<std::string, std::string> listed_as;
  for (const auto& node : bad) listed_as[node] = node;
  for (const auto& absentee : facts.absentees) listed_as[absentee.host] = absentee.host;
  for (const auto& dropout : facts.dropouts) listed_as[dropout.node] = dropout.listed_as;
  for (const auto& member : facts.roster) listed_as[member.node] = member.listed_name();
  // Several pods can have one name, and the worst of them decides.
  Fitness fitness;
  const std::array lists{&fitness.good, &fitness.undetermined, &fitness.bad};
  std::map<std::string, std::size_t> grades;
  for (const auto& [node, name] : listed_as) {
    const std::size_t grade = bad.contains(node) ? 2 : is_all_in_doubt || doubtful.contains(node) ? 1 : 0;
    grades[name] = std::max(grades[name], grade);
  }
  for (const auto& [name, grade] : grades) lists.at(grade)->push_back(name);
  for (auto* list : lists) std::ranges::sort(*list, natural_less);
  for (const auto severity : all_values<Severity>()) {
    for (const auto& finding : findings) {
      if (finding.severity != severity || !bears_on_fitness(finding)) continue;
      const auto reason =
          fmt::format("{}: {}", entry_for(finding.code).id, finding.brief.empty() ? finding.summary : finding.brief);
      for (const auto& node : finding.nodes)
        fitness.reasons.try_emplace(listed_as.contains(node) ? listed_as[node] : node, reason);
    }
  }
  fitness.headline = headline_of(fitness, findings);
  return fitness;
}

Figures figures_of(const RunFacts& facts) {
  if (!facts.smoke) return {};
  auto figures = group_figures(facts);
  figures.inventories = inventories_of(facts);
  for (const auto& survey : facts.smoke->links) {
    if (const auto usual = links_of(facts, survey).standard; usual > Rate{}) figures.links[survey.network] = usual;
  }
  for (const auto& device : device_speeds(facts)) {
    const auto& best = device.best;
    const auto is_known = [&](const ModelSpeed& each) {
      return each.model == best.model && each.precision == best.precision;
    };
    if (std::ranges::none_of(figures.compute, is_known))
      figures.compute.push_back({best.model, device.usual, best.precision});
  }
  auto paths = node_allreduce_speeds(facts);
  append(paths, copy_speeds(facts));
  for (const auto& path : paths) {
    if (figures.gpu_paths.size() < most_kinds_of_paths) figures.gpu_paths.emplace(path.kind, Rate{path.usual});
  }
  return figures;
}

}  // namespace ddpdoctor
