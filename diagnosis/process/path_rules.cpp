// Ranks that have all made their calls, and whose data does not get through.
#include "diagnosis/process/analyser.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

std::string node_with(const Roster& roster, const IpAddress& address) {
  const auto* owner =
      first_where(roster, [&](const Member& each) { return each.host.interface_with(address) != nullptr; });
  return owner != nullptr ? owner->node : address.text();
}

// The one node that is an end of every path, where they have several other ends.
std::optional<std::string> common_end(const std::set<std::pair<std::string, std::string>>& paths) {
  std::map<std::string, std::set<std::string>> partners;
  for (const auto& [from, to] : paths) {
    partners[from].insert(to);
    partners[to].insert(from);
  }
  for (const auto& [node, own] : partners) {
    const auto& name = node;
    const auto touches = [&](const auto& path) { return path.first == name || path.second == name; };
    if (own.size() > 1 && std::ranges::all_of(paths, touches)) return node;
  }
  return std::nullopt;
}

std::string stuck_text(const RunningProcess& rank, const StuckConnection& stuck, const Interface* own) {
  return fmt::format("{} has sent {} to {} again and again, with no acknowledgement{}", rank.name(),
                     bytes_text(stuck.unacknowledged), stuck.to.text(),
                     own != nullptr && !own->running ? fmt::format("; its {} is down", own->name) : "");
}

}  // namespace

std::optional<Finding> broken_path(const Standstill& standstill) {
  const auto& [job, waits] = std::tie(standstill.job, standstill.waits);
  // A rank that waits for a late one can have any other connection stuck, such as a logger's.
  const auto is_unrecorded = [&](RankIndex i) { return waits.ranks[i].is_unrecorded; };
  if (standstill.run == nullptr ||
      (waits.entered.empty() && !waits.lead_out_of_sight && std::ranges::none_of(waits.knot, is_unrecorded)))
    return std::nullopt;
  const auto& roster = standstill.run->roster;
  Finding finding{.code = Code::collective_timeout, .symptoms = victims_text(job, waits, {})};
  std::set<std::pair<std::string, std::string>> paths;
  Strings down;
  const bool is_all_seen = job.unseen().empty();
  for (const auto i :
       ranks_where(job, [&](RankIndex each) { return job.ranks[each].is_watched && waits.ranks[each].waits(); })) {
    const auto& rank = job.ranks[i];
    for (const auto& stuck : rank.stuck_connections) {
      if (is_all_seen && !has_address(roster, stuck.to)) continue;
      const auto* own = roster[rank.member].host.interface_with(stuck.from);
      if (own != nullptr && !own->running) add_unique(down, rank.node);
      if (paths.emplace(rank.node, node_with(roster, stuck.to)).second)
        finding.evidence.push_back(stuck_text(rank, stuck, own));
    }
    for (const auto& trouble : rank.has_nccl ? standstill.run->processes[rank.member].port_troubles : Strings{}) {
      add_unique(finding.evidence, fmt::format("{}: {}", rank.node, trouble));
      add_unique(finding.nodes, rank.node);
    }
  }
  finding.evidence.resize(std::min(finding.evidence.size(), most_evidence));
  if (finding.evidence.empty()) return std::nullopt;

  const auto common = common_end(paths);
  finding.is_undetermined = down.empty() && !common;
  for (const auto& [from, to] : paths) {
    for (const auto& end : {from, to}) add_unique(finding.nodes, end);
  }
  if (!finding.is_undetermined) finding.nodes = down.empty() ? Strings{*common} : down;
  // Only sockets prove that it is the job's own data.
  if (paths.empty() || standstill.is_within_a_step()) finding.severity = Severity::warning;
  finding.summary = fmt::format("Data does not get through {} {}, and the ranks have waited {}",
                                paths.empty()             ? "the RDMA ports of"
                                : finding.is_undetermined ? "between"
                                                          : "to or from",
                                list_of(finding.nodes), standstill.lasted_text());
  if (!waits.entered.empty())
    finding.summary += fmt::format(". Every rank has entered {}", waits.calls[waits.entered.front()].title);
  finding.fix.text =
      "Check that node's link, its switch port, and any firewall rule or MTU that has changed. If the path comes back "
      "before the job's timeout, the job may continue.";
  return finding;
}

}  // namespace ddpdoctor
