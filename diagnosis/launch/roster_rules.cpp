#include <utility>

#include "diagnosis/launch/rules.h"
#include "diagnosis/network/rules.h"
#include "system/text/host_ranges.h"

namespace ddpdoctor {
namespace {

std::string index_noun(const Launch& launch) { return launch.launcher == Launcher::ranks ? "rank" : "node rank"; }
std::string member_noun(const Launch& launch) { return launch.launcher == Launcher::ranks ? "rank" : "node"; }

std::string indexes_text(const Launch& launch, const std::set<int>& indexes) {
  return fmt::format("{}{} {}", index_noun(launch), indexes.size() == 1 ? "" : "s", number_ranges(indexes));
}

// The ranks and count that the collectives ran with. Those are the fix only if nobody is still to come.
Fix renumbering(const ClusterFacts& facts, std::string text) {
  const auto& roster = facts.roster;
  Fix fix{.text = std::move(text)};
  const bool has_waited_for_all = facts.launch().launcher == Launcher::nodes && !expected_count(roster);
  if (!has_quorum(roster) && !has_waited_for_all) return fix;
  const auto indexes = repaired_indexes(roster);
  const auto size = static_cast<int>(roster.size());
  for (Position i = 0; i < roster.size(); ++i) {
    const auto& [node, launch] = std::tie(roster[i].node, roster[i].launch);
    if (launch.count.value.value_or(size) != size) fix.change(node, launch.count.name, std::to_string(size));
    if (launch.index.value.value_or(indexes[i]) == indexes[i]) continue;
    // One variable can't give two processes on a node their ranks.
    if (std::ranges::count(roster, node, &Member::node) > 1) return {.text = fix.text};
    fix.change(node, launch.index.name, std::to_string(indexes[i]));
  }
  if (const auto proof = proof_of_launch(facts)) fix.mark_tried(*proof);
  return fix;
}

void check_counts(const ClusterFacts& facts, int count, Findings& findings) {
  const auto& roster = facts.roster;
  const auto& launch = roster.front().launch;
  const auto came = fmt::format("{} joined", count_of(roster.size(), member_noun(launch)));
  const auto dissenters =
      positions_where(roster, [&](Position i) { return roster[i].launch.count.value.value_or(count) != count; });
  if (!dissenters.empty()) {
    const auto& odd = roster[dissenters.front()].launch.count;
    const auto nodes = names_at(roster, dissenters);
    findings.push_back({.code = Code::world_size_mismatch,
                        .nodes = nodes,
                        .summary = fmt::format("{} is {} on {}, but {} elsewhere", odd.name, odd.value.value_or(0),
                                               host_list(nodes), count),
                        .evidence = {came},
                        .fix = renumbering(facts, "Give every node the same count.")});
  } else if (!launch.is_numbered() && std::cmp_greater(roster.size(), count)) {
    findings.push_back({.code = Code::world_size_mismatch,
                        .nodes = node_names(roster),
                        .summary = fmt::format("{} is {}, but {}", launch.count.name, count, came),
                        .fix = renumbering(facts, "Raise the count, or start fewer nodes.")});
  }
}

void check_indexes(const ClusterFacts& facts, std::optional<int> count, Findings& findings) {
  const auto& roster = facts.roster;
  std::map<int, Positions> holders;
  for (Position i = 0; i < roster.size(); ++i) {
    if (const auto index = roster[i].launch.index.value) holders[*index].push_back(i);
  }
  const auto report = [&](Code code, const auto& is_wrong, const std::string& complaint, std::string advice) {
    std::set<int> indexes;
    Positions members;
    Finding finding{.code = code};
    for (const auto& [index, own] : holders) {
      if (!is_wrong(index, own)) continue;
      indexes.insert(index);
      append(members, own);
      finding.evidence.push_back(fmt::format("{} is {} for {} on {}", roster[own.front()].launch.index.name, index,
                                             count_of(own.size(), "process"), host_list(names_at(roster, own))));
    }
    if (members.empty()) return;
    const auto& launch = roster[members.front()].launch;
    finding.nodes = names_at(roster, members);
    finding.summary =
        fmt::format("{} {} {}", indexes_text(launch, indexes), indexes.size() == 1 ? "is" : "are", complaint);
    if (const auto absent = absent_indexes(roster); !absent.empty()) {
      finding.summary += ", and nobody has " + indexes_text(launch, absent);
    }
    finding.fix = renumbering(facts, std::move(advice));
    findings.push_back(std::move(finding));
  };
  report(
      Code::duplicate_rank, [](int /*index*/, const Positions& own) { return own.size() > 1; }, "used more than once",
      "Give each one a different rank.");
  report(
      Code::rank_out_of_range,
      [&](int index, const Positions& /*own*/) { return index < 0 || (count && index >= *count); },
      count ? fmt::format("outside 0 to {}", *count - 1) : "negative",
      "Number the ranks from 0 to one less than the total.");
}

// Beside NODE_RANK it counts nodes or ranks. Without GPUs, a node may start any number of those.
void check_world_size(const Roster& roster, Findings& findings) {
  const auto world_size = roster.front().launch.world_size;
  if (!world_size || roster.size() == 1) return;
  if (std::ranges::none_of(roster, has_gpu) && *world_size % std::ssize(roster) == 0) return;
  findings.push_back(not_tested(
      fmt::format("WORLD_SIZE is {}, but {} joined with {} in all, so some may be missing", *world_size,
                  count_of(roster.size(), "node"), count_of(static_cast<std::size_t>(total_ranks(roster)), "rank")),
      "Give the doctor the script's counts, as --nnodes and --nproc-per-node."));
}

void check_hostnames(const Roster& roster, Findings& findings) {
  std::set<std::string> shared;
  for (const auto& member : roster) {
    if (member.node != member.host.hostname && !member.host.hostname.empty()) shared.insert(member.host.hostname);
  }
  if (shared.empty()) return;
  findings.push_back(
      {.code = Code::duplicate_hostname,
       .severity = Severity::info,
       .nodes = names_at(roster,
                         positions_where(roster, [&](Position i) { return shared.contains(roster[i].host.hostname); })),
       .summary =
           fmt::format("Several nodes are named {}; this report numbers them", list_of({shared.begin(), shared.end()})),
       .fix = {.text = "Give each node its own hostname, so that logs and names tell them apart."}});
}

// Where a tie leaves the count open, the one that matches who came.
std::optional<int> likeliest_count(const Roster& roster) {
  std::vector<std::optional<std::string>> counts;
  for (const auto& member : roster) {
    const auto count = member.launch.count.value;
    counts.push_back(count ? std::optional(std::to_string(*count)) : std::nullopt);
  }
  const auto size = std::to_string(roster.size());
  return disagreement(counts, size).usual == size ? static_cast<int>(roster.size()) : expected_count(roster);
}

// The hosts that the launcher lists, and from which no doctor came.
Strings absent_hosts(const ClusterFacts& facts) {
  auto hosts = expand_ranges(facts.launch().node_list, limits::members).names;
  std::set<std::string_view> came;
  for (const auto& member : facts.roster) came.insert(member.listed_name());
  for (const auto& dropout : facts.dropouts) came.insert(dropout.listed_as);
  std::erase_if(hosts, [&](const std::string& host) { return came.contains(host); });
  for (const auto& absentee : facts.absentees) {
    if (absentee.why == AbsenceReason::kept_out) hosts.push_back(absentee.host);
  }
  return hosts;
}

Strings absence_evidence(const ClusterFacts& facts) {
  const auto& member = facts.roster[facts.coordinator];
  const auto& launch = member.launch;
  Strings evidence{
      fmt::format("Only {} joined within {}", host_list(node_names(facts.roster)), duration_text(facts.waited))};
  for (const auto& [host, why, detail] : facts.absentees) {
    if (why == AbsenceReason::kept_out) evidence.push_back(fmt::format("{}: {}", host, detail));
  }
  for (const auto& refusal : facts.turned_away) evidence.push_back("A doctor was turned away at " + refusal);
  if (launch.uses_tcp_store() && names_loopback(launch.host.value)) {
    evidence.push_back(
        fmt::format("The master address is {}, so only processes on this machine can join", launch.host.value));
    if (launch.is_torchrun() && launch.variables.contains("MASTER_ADDR")) {
      evidence.emplace_back("torchrun ignores MASTER_ADDR: it needs --master-addr or --rdzv-endpoint");
    }
  }
  if (launch.uses_tcp_store() && launch.port.value >= member.host.first_ephemeral_port &&
      launch.port.value <= member.host.last_ephemeral_port) {
    evidence.push_back(fmt::format(
        "Port {} looks like one that was picked as free; if each rank picks its own, the rest wait at another port",
        launch.port.value));
  }
  if (const auto overlap = overlap_text(member); !overlap.empty() && node_names(facts.roster).size() == 1)
    evidence.push_back(overlap);
  if (!facts.exam.file_views.empty() && !facts.exam.file_views.front().file_system.empty() && !launch.has_master()) {
    evidence.push_back(fmt::format("{} is on {}, which other hosts can't see; add --master HOST to test that",
                                   shown(launch.store_file), facts.exam.file_views.front().file_system));
  }
  return evidence;
}

Findings absence_findings(const ClusterFacts& facts) {
  constexpr std::size_t most_lines = 3;
  const auto& roster = facts.roster;
  const int count = likeliest_count(roster).value_or(0);
  if (std::cmp_greater_equal(roster.size(), count) || has_quorum(roster)) return {};
  const auto& launch = facts.launch();
  const auto missing = static_cast<std::size_t>(count) - roster.size();
  auto absent = absent_indexes(roster);
  Finding finding{.code = Code::missing_ranks, .evidence = absence_evidence(facts)};
  finding.summary = fmt::format("Only {} of {} joined", roster.size(),
                                count_of(static_cast<std::size_t>(count), member_noun(launch)));
  if (launch.is_numbered() && absent.size() == missing) {
    finding.summary += fmt::format(": {} {} missing", indexes_text(launch, absent), missing == 1 ? "is" : "are");
  } else {
    absent = {static_cast<int>(roster.size())};
  }
  finding.fix.text = fmt::format(
      "{} only says how many {} to expect, so you must start each one. If you did, read the missing ones' own reports, "
      "which say why they could not join.",
      launch.count.name, launch.launcher == Launcher::ranks ? "processes" : "nodes");
  if (launch.started_by != StartedBy::user) {
    if (is_majority(facts)) finding.nodes = absent_hosts(facts);
    finding.fix.text = "Check whether the rest are up, and whether a firewall or a route keeps them from the master.";
    return {finding};
  }
  if (launch.launcher == Launcher::assigned) {
    finding.fix.text =
        "Start the same command on the other nodes. If they ran it, their own reports say why they could not join.";
    return {finding};
  }
  for (const int index : absent) {
    if (finding.fix.commands.size() == most_lines) break;
    if (auto line = launch_line(launch, index, count); !line.empty()) finding.fix.commands.push_back(std::move(line));
  }
  if (launch.launcher == Launcher::ranks && roster.size() == 1) {
    finding.fix.commands.push_back(
        fmt::format("torchrun --standalone --nproc-per-node={} train.py  # or all on one machine, with env://", count));
  }
  return {finding};
}

}  // namespace

bool is_majority(const ClusterFacts& facts) {
  const auto count = static_cast<std::size_t>(expected_count(facts.roster).value_or(0));
  return 2 * facts.roster.size() > count + facts.dropouts.size();
}

void add_absent_ranks(const ClusterFacts& facts, Findings& findings) {
  // A doctor that could not get to the meeting, or left it, can't say that the others never came.
  const auto keeps_apart = [](const Finding& finding) {
    return finding.stage == Stage::rendezvous && finding.is_error() &&
           !is_one_of(finding.code,
                      {Code::port_in_use, Code::file_store_stale, Code::rendezvous_no_host, Code::hostname_unresolved});
  };
  const bool was_kept_apart =
      facts.roster.size() == 1 && (!facts.launch().has_meeting_place() || std::ranges::any_of(findings, keeps_apart));
  if (!was_kept_apart && facts.departures.empty()) add_at(Stage::launch, absence_findings(facts), findings);
}

Findings roster_findings(const ClusterFacts& facts) {
  Findings findings;
  const auto count = likeliest_count(facts.roster);
  count ? check_counts(facts, *count, findings) : check_world_size(facts.roster, findings);
  check_indexes(facts, count, findings);
  check_hostnames(facts.roster, findings);
  return findings;
}

}  // namespace ddpdoctor
