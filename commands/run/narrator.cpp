#include "commands/run/narrator.h"

#include <filesystem>

#include <fmt/format.h>

#include "commands/run/speaker.h"
#include "diagnosis/process/watch_rules.h"
#include "diagnosis/secrets/secrets.h"
#include "logs/read_logs.h"
#include "report/saved/saved.h"
#include "system/files.h"
#include "system/printing.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_told = 100;

// Equal for an evaluation that comes again each epoch.
std::string kind_of(const Finding& finding) {
  return fmt::format("{} {} {} {}", entry_for(finding.code).id, name_of(finding.severity), number_ranges(finding.ranks),
                     host_list(finding.nodes));
}

// Those at whose addresses others lost a peer, and that lost none themselves. A log alone doesn't tell whose they are.
Strings nodes_that_went(const LogFacts& logs, const Roster& roster) {
  Strings nodes;
  Strings victims;
  for (const auto& line : logs.sightings) {
    if (line.role() != Role::lost_peer) continue;
    // The launcher of a rank that left with status 0 waits for the others, and then loses their store.
    if (line.speaker.rank || line.values.contains("peer")) add_unique(victims, line.speaker.host);
    const auto peer = IpAddress::parse(line.value("peer"));
    for (const auto& member : roster) {
      if (peer && peer->is_routable() && member.host.is_local(*peer)) add_unique(nodes, member.node);
    }
  }
  return those(nodes, [&](const std::string& node) { return !contains(victims, node); });
}

void print_line(const std::string& line) {
  print(STDERR_FILENO, "ddpdoctor: " + readable(without_secrets(line)) + "\n", Printout::progress);
}

}  // namespace

void Narrator::hear(const RunFacts& facts, bool speaks) {
  const auto& news = facts.news.value();
  if (news.event == WatchEvent::failed) {
    if (!failure_) failure_ = news;
    roster_ = facts.roster;
    return;
  }
  auto finding = watch_finding(facts);
  if (finding && contains(options_.arguments.ignored_codes, entry_for(finding->code).id)) finding.reset();
  if (news.event != WatchEvent::advancing) {
    pause_ = news.pause;
    if (finding) hear_of_pause(*finding, news, speaks);
    const bool is_past_limit = options_.stall_limit && news.pause >= *options_.stall_limit;
    if (!options_.stops_on_hang || !(is_past_limit || (finding && is_beyond_recovery(*finding, news)))) return;
    if (!job_.shared.is_to_stop.exchange(true) && speaks)
      print_line(fmt::format("stopping the job, as --stop-on-hang asks, after {} without a collective",
                             duration_text(news.pause)));
    return;
  }
  if (stall_ && was_stall_told_) {
    if (speaks)
      print_line(fmt::format("the job has resumed after a pause of {}", duration_text(std::max(pause_, news.pause))));
    // It was not the end of the job.
    if (!told_.empty() && kind_of(told_.back()) == kind_of(*stall_)) told_.back().severity = Severity::warning;
  }
  if (stall_ && was_stall_told_ && survived_.size() < most_told) {
    auto& longest = survived_[kind_of(*stall_)];
    longest = std::max({longest, pause_, news.pause});
  }
  stall_.reset();
  failure_.reset();
  was_stall_told_ = false;
  const auto is_same = [&](const Finding& each) { return kind_of(each) == kind_of(*finding); };
  if (finding && std::ranges::none_of(told_, is_same) && told_.size() < most_told)
    tell("the job is still running, but has a problem:", *finding, speaks);
}

void Narrator::hear_of_pause(const Finding& finding, const WatchNews& news, bool speaks) {
  // What a later look finds is told only where it is graver.
  if (was_stall_told_ && stall_ && stall_->severity <= finding.severity) return;
  stall_ = finding;
  const auto known = survived_.find(kind_of(finding));
  const bool is_usual = known != survived_.end() && 2 * news.pause < 3 * known->second;
  const bool is_past_limit = options_.stall_limit && news.pause >= *options_.stall_limit;
  if (!is_beyond_recovery(finding, news) && !is_past_limit && (news.event != WatchEvent::overdue || is_usual)) return;
  was_stall_told_ = true;
  tell(fmt::format("the job's collectives stopped {} ago", duration_text(news.pause)), finding, speaks);
}

void Narrator::tell(const std::string& title, const Finding& finding, bool speaks) {
  if (told_.size() < most_told) told_.push_back(finding);
  if (speaks) show_findings(options_.arguments, title, {finding}, node_);
}

Report Narrator::explain_failure(const JobEnd& own, bool speaks) {
  auto news = failure_.value_or(WatchNews{.ends = {own}});
  std::vector<NodeLog> logs;
  for (const auto& end : news.ends) {
    if (!end.log.empty()) logs.push_back({end.node, end.log, end.ranks});
  }
  auto lines = read_node_logs(logs, !failure_ || !std::ranges::all_of(news.ends, &JobEnd::is_log_whole));
  const auto gone = nodes_that_went(lines, roster_);
  auto [diagnosis, overview] = explain(std::move(lines));
  // Those are lines of the log that this ends.
  for (auto& finding : diagnosis.findings) {
    finding.symptoms.clear();
    finding.sequel.clear();
    if (finding.code == Code::peer_died && finding.nodes.empty()) finding.nodes = gone;
  }
  // A pause that was too short to tell of is not why a job is cancelled.
  if (own.was_asked && !was_stall_told_) stall_.reset();
  const auto cause = root_cause(news, diagnosis.findings, stall_);
  const auto* first = first_where(news.ends, [](const JobEnd& each) { return each.has_failed; });
  const auto& failed = first != nullptr ? *first : own;
  const auto ending = fmt::format("on {}, the job {}", failed.node, failed.exit);
  // Whoever ended it knows why, unless it hung.
  const bool is_news = !failed.was_asked || stall_ || !news.lost.empty();
  if (speaks && is_news && cause) {
    show_findings(options_.arguments,
                  job_.shared.is_to_stop ? "the job was stopped. The cause:" : "the job failed. The cause:", {*cause},
                  node_);
  } else if (speaks && is_news && !overview.first_error.empty()) {
    print_line(fmt::format("{}, and the cause is not known. The first error: {}", ending, overview.first_error));
  } else if (speaks && is_news && news.ends.size() > 1) {
    print_line(ending + ", and no node's output shows why");
  }
  if (cause) {
    overview.first_error = overview.next_step = "";
    std::erase_if(told_, [&](const Finding& each) { return each.summary == cause->summary; });
    told_.insert(told_.begin(), *cause);
  }
  return run_report(told_, std::move(overview), ending + ", and nothing shows why", "");
}

void Narrator::tidy_dumps(bool has_failed) const {
  if (job_.dump_prefix.empty()) return;
  const auto folder = parent_folder(job_.dump_prefix);
  for (const auto& name : list_folder(folder)) {
    const auto path = std::filesystem::path(folder) / name;
    if (!name.starts_with(std::filesystem::path(job_.dump_prefix).filename().string())) continue;
    if (has_failed)
      return print_line(fmt::format("{} has the flight recorder's dumps in {}*", node_, job_.dump_prefix));
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
  }
}

void Narrator::conclude(const JobEnd& own, bool speaks) {
  tidy_dumps(own.has_failed);
  if (!job_.plan.report.empty()) append(told_, read_report(job_.plan.report).diagnosis.findings);
  const auto report = own.has_failed
                          ? explain_failure(own, speaks)
                          : run_report(told_, {}, "", fmt::format("on {}, the job ended with status 0", node_));
  if (speaks) save_report(options_.arguments, report);
  await_printing(2s);
}

}  // namespace ddpdoctor
