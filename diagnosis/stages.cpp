#include "diagnosis/stages.h"

#include <algorithm>

#include <fmt/format.h>

#include "diagnosis/device_stages.h"
#include "diagnosis/rules.h"
#include "facts/launch/job.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

StageSummary launch_stage(const RunFacts& facts) {
  const auto& roster = facts.roster;
  const auto& launch = roster[facts.coordinator].launch;
  const auto count = expected_count(roster);
  if (launch.launcher == Launcher::alone) return {true, "no launcher settings: this machine alone"};
  const auto* noun = launch.launcher == Launcher::ranks ? "rank" : "node";
  if (!count) return {true, fmt::format("{} present; no count was given", count_of(roster.size(), noun))};
  // The count leaves out those that ssh could not start, and those that a smoke test went on without.
  const auto unstarted =
      std::ranges::count_if(facts.absentees, [](const Absentee& each) { return each.why < AbsenceReason::kept_out; });
  const auto wanted = static_cast<std::size_t>(*count + unstarted) + facts.dropouts.size();
  return {has_quorum(roster), fmt::format("{} of {} present", roster.size(), count_of(wanted, noun))};
}

StageSummary rendezvous_stage(const RunFacts& facts) {
  const auto& [roster, exam] = std::tie(facts.roster, facts.exam);
  const auto nodes = count_of(node_names(roster).size(), "node");
  if (exam.profiles.empty()) return skipped("not reached");
  if (!facts.dropouts.empty()) return not_needed("not tested again after a node was lost");
  const auto any_timed_out = [](const std::optional<StoreTrial>& trial) {
    return trial && std::ranges::any_of(trial->reaches, [](const Reach& reach) { return reach.lookup.timed_out; });
  };
  if (any_timed_out(exam.store) || any_timed_out(exam.published)) return skipped("a name lookup did not end in time");
  if (!exam.file_views.empty()) {
    return {true, fmt::format("{}, looked at from {}", shown(roster.front().launch.store_file), nodes)};
  }
  if (const auto& trial = exam.store ? exam.store : exam.published) {
    const auto arrivals = positions_where(roster, [&](Position i) { return arrived(roster, *trial, i); });
    const auto& server = roster[trial->server];
    const auto* state = trial->port.listening ? "free" : server.launch.agent_store ? "torchrun's" : "not free";
    const auto port = fmt::format("port {} is {} on {}", trial->port.port, state, server.node);
    if (node_names(roster).size() == 1 || !(trial->port.listening || server.launch.agent_store)) return {true, port};
    return {true, fmt::format("{}, and reached from {} of {}", port, names_at(roster, arrivals).size(), nodes)};
  }
  const auto& launch = roster.front().launch;
  if (launch.has_master()) return skipped("needs a doctor on the master's node, as rank 0");
  return expected_count(roster) == 1 ? StageSummary{true, "a run on one node needs no fixed port"}
                                     : skipped("needs a master address");
}

StageSummary address_stage(const RunFacts& facts) {
  const auto& exam = facts.exam;
  if (!exam.addresses) return skipped("not reached");
  const auto& survey = exam.addresses->survey;
  const auto text = choices_text(facts.roster, survey.plan);
  if (std::ranges::any_of(exam.profiles, [](const Profile& profile) { return profile.gloo.basis == Basis::unknown; })) {
    return skipped("a name lookup did not end in time: " + text);
  }
  if (std::ranges::any_of(survey.faults, &PathFault::was_not_tried))
    return skipped("some paths could not be tried: " + text);
  if (facts.roster.size() == 1 && !has_quorum(facts.roster)) return skipped("needs a peer: " + text);
  return {true, is_sampled(facts.roster, survey.plan) ? text + "; a sample of the pairs, with every node" : text};
}

StageSummary collective_stage(const RunFacts& facts) {
  const auto& trial = facts.exam.addresses;
  if (!trial) return skipped("not reached");
  if (!job_can_connect(trial->survey)) return skipped("needs working addresses");
  if (total_ranks(facts.roster) > limits::ranks) return skipped(fmt::format("more than {} ranks", limits::ranks));
  if (!trial->gloo && is_too_slow(trial->survey)) return skipped("a path is too slow for it; raise --timeout");
  if (!trial->gloo) return skipped("needs a peer");
  const auto& run = *trial->gloo;
  if (!run.failures.empty()) return {true, "Gloo failed"};
  if (run.ranks == 1) return {true, gloo_proof(run)};
  return {true, fmt::format("{}; bus bandwidth {} at {} MiB", gloo_proof(run), rate_text(run.bus_bandwidth),
                            run.timed_bytes >> 20U)};
}

StageSummary idle_stage(const RunFacts& facts) {
  const auto& survey = facts.exam.after_idle;
  if (!survey) return skipped("needs working addresses and the whole pause");
  const auto dropped = [](const PathFault& fault) { return fault.result.outcome == PathOutcome::dropped_when_idle; };
  if (!std::ranges::all_of(survey->faults, dropped)) return skipped("some paths failed for another reason this time");
  return {true, fmt::format("connections tested again after {}", duration_text(facts.idle))};
}

StageSummary bench_stage(const RunFacts& facts) {
  if (!facts.bench) return skipped(facts.departures.empty() ? why_no_sweep(facts) : "not reached");
  if (const auto stop = sweep_stop_text(facts); !stop.empty())
    return {!facts.bench->failures.empty(), "stopped at " + stop};
  const auto& rows = facts.bench->rows;
  const auto is_empty = [](const Row& row) {
    return row.step.count == 0 && row.step.operation.collective != Collective::barrier;
  };
  if (std::ranges::all_of(rows, is_empty)) return skipped("no size holds an element for each rank");
  const bool was_checked = facts.roster.front().launch.sweep->method.checks > 0 &&
                           std::ranges::any_of(rows, [](const Row& row) { return row.step.count > 0; });
  return {true, fmt::format("{} measured{}", count_of(rows.size(), "row"),
                            was_checked ? " and checked" : "; no values were checked")};
}

}  // namespace

std::string choices_text(const Roster& roster, const AddressPlan& plan) {
  constexpr std::size_t most_groups = 3;
  std::map<std::tuple<std::string, bool>, Positions> groups;
  for (Position i = 0; i < roster.size(); ++i) {
    const auto device = plan[i].empty() ? NetDevice{} : plan[i].front();
    groups[{device.interface, device.address.ipv6}].push_back(i);
  }
  std::vector<Positions> ordered;
  ordered.reserve(groups.size());
  for (auto& [key, members] : groups) ordered.push_back(std::move(members));
  std::ranges::sort(ordered);
  Strings parts;
  for (const auto& members : ordered) {
    if (parts.size() == most_groups) return join(parts, " | ") + " | ...";
    auto& text = parts.emplace_back(host_list(names_at(roster, members)));
    if (plan[members.front()].empty()) {
      text += " none";
      continue;
    }
    const auto [low, high] = std::ranges::minmax(members, {}, [&](Position i) { return plan[i].front().address; });
    const auto& [first, last] = std::tie(plan[low].front(), plan[high].front());
    text += fmt::format(" {} {}{}", first.interface, first.address.text(),
                        first == last ? "" : " to " + last.address.text());
  }
  return join(parts, " | ");
}

std::vector<StageResult> stage_results(const RunFacts& facts, const Findings& findings) {
  std::vector<StageResult> results;
  const auto add = [&](Stage stage, StageSummary seen) {
    const auto has = [&](Severity severity) {
      return std::ranges::any_of(findings, [&](const Finding& f) { return f.trips(stage) && f.severity == severity; });
    };
    if (!seen.tested && seen.is_needed && facts.exam.profiles.empty() && !facts.departures.empty())
      seen.detail = "the check was cut short";
    const auto status = has(Severity::error)                                         ? Status::fail
                        : has(Severity::warning) && (seen.tested || !seen.is_needed) ? Status::warn
                        : seen.tested                                                ? Status::pass
                                                                                     : Status::skipped;
    const auto* error = first_where(findings, [&](const Finding& f) { return f.trips(stage); });
    if (status == Status::fail && !seen.tested && !seen.says_enough && stage != Stage::launch)
      seen.detail = entry_for(error->code).id;
    // What was seen can be good news, where the fault lies in something else.
    if (status == Status::fail && seen.tested && stage <= Stage::rendezvous)
      seen.detail = fmt::format("{}; {}", entry_for(error->code).id, seen.detail);
    results.push_back({stage, status, std::move(seen.detail), seen.is_needed});
  };
  add(Stage::launch, launch_stage(facts));
  add(Stage::rendezvous, rendezvous_stage(facts));
  if (tests_gloo(facts.roster)) {
    add(Stage::addresses, address_stage(facts));
    add(Stage::collectives, collective_stage(facts));
  }
  if (facts.idle > 0s) add(Stage::idle, idle_stage(facts));
  add(Stage::host, host_stage(facts));
  add(Stage::gpu, gpu_stage(facts));
  add(Stage::rdma, rdma_stage(facts));
  const auto is_about_nccl = [](const Finding& finding) {
    return finding.trips(Stage::nccl) && finding.severity == Severity::error;
  };
  if (uses_nccl(facts.roster) || std::ranges::any_of(findings, is_about_nccl)) add(Stage::nccl, nccl_stage(facts));
  const auto& launch = facts.roster[facts.coordinator].launch;
  if (launch.tests_support()) add(Stage::support, support_stage(facts));
  if (launch.sweep) add(Stage::bench, bench_stage(facts));
  if (launch.smoke) {
    add(Stage::links, smoke_stage(facts, SmokeStage::links));
    add(Stage::compute, smoke_stage(facts, SmokeStage::compute));
    add(Stage::collective, smoke_stage(facts, SmokeStage::collective));
    add(Stage::train, smoke_stage(facts, SmokeStage::train));
  }
  if (launch.training && !launch.smoke) add(Stage::train, training_stage(facts, findings));
  return results;
}

}  // namespace ddpdoctor
