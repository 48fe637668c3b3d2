// Causes that a line names by itself, and what other lines add to them.
#include <utility>

#include <fmt/format.h>

#include "diagnosis/logs/records.h"
#include "diagnosis/logs/rules.h"
#include "system/network/address.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

Lines of_code(const JobLog& job, Code code) {
  return job.where([&](const Sighting& each) { return each.role() <= Role::passing && each.rule->code == code; });
}

std::string source_of(const JobLog& job, const Sighting& line) {
  const auto who = JobLog::who(line.speaker);
  return who.empty() ? "the writer of " + job.facts().files[line.file].name : who;
}

// Each side prints its own family first: 2 is IPv4 and 10 is IPv6.
void name_odd_family(const JobLog& job, Case& found) {
  std::map<std::string, Lines> by_family;
  for (const auto* line : found.lines) by_family[line->value("family")].push_back(line);
  const auto& [ipv4, ipv6] = std::tie(by_family["2"], by_family["10"]);
  const bool is_ipv6_odd = ipv6.size() <= ipv4.size();
  const auto& odd = is_ipv6_odd ? ipv6 : ipv4;
  if (odd.empty()) {
    if (ipv4.size() + ipv6.size() > 0)
      found.finding.summary += fmt::format(". The logs here are of {} nodes only", is_ipv6_odd ? "IPv4" : "IPv6");
    return;
  }
  Strings names;
  JobLog::blame(found.finding, odd);
  for (const auto* line : odd) {
    if (names.size() < 100) add_unique(names, source_of(job, *line));
  }
  found.names_culprits = true;
  found.finding.summary = fmt::format("Gloo chose {} for {}, and {} for the others", is_ipv6_odd ? "IPv6" : "IPv4",
                                      list_of(names), is_ipv6_odd ? "IPv4" : "IPv6");
  std::ranges::stable_partition(
      found.lines, [&](const Sighting* line) { return line->value("family") == (is_ipv6_odd ? "10" : "2"); });
}

void name_odd_collective(Case& found) {
  std::map<std::string, std::set<int>> ranks_by_call;
  for (const auto* line : found.lines) {
    if (line->speaker.rank && line->values.contains("detail"))
      ranks_by_call[line->value("detail")].insert(*line->speaker.rank);
  }
  if (ranks_by_call.size() != 2) return;
  const auto [few, many] = std::minmax(ranks_by_call.begin()->second, ranks_by_call.rbegin()->second,
                                       [](const auto& a, const auto& b) { return a.size() < b.size(); });
  if (few.size() == many.size()) return;
  found.finding.ranks = few;
  found.names_culprits = true;
  found.finding.summary = fmt::format("{} called a different collective from the others, or used a different size",
                                      JobLog::culprits_of(found.finding));
}

// With the store's own log at hand, it is known to have run.
void weigh_unreached_master(const JobLog& job, Case& found) {
  auto& finding = found.finding;
  const auto servers = of_code(job, Code::missing_ranks);
  const auto dialled = those(found.lines, [](const Sighting* each) { return each->values.contains("master"); });
  if (dialled.empty()) return;
  const auto master = dialled.front()->value("master");
  if (all_digits(master)) {
    finding.summary += ". A name that is all digits is read as a numeric address, and never looked up";
    finding.alternatives.clear();
    finding.fix.text = "Give the master's IP address, or 127.0.0.1 on one node, or rename that host.";
  }
  if (servers.empty() || all_digits(master)) return;
  found.lines.push_back(servers.front());
  finding.summary += ", although the store was waiting";
  if (names_loopback(master)) {
    finding.code = Code::master_not_local;
    finding.alternatives.clear();
    finding.summary += ". On each node, that address means the node itself";
    finding.fix.text = "Give every node an address of rank 0's node on the shared network.";
  } else if (dialled.front()->text.find("timed out") != std::string::npos) {
    finding.code = Code::port_blocked;
    finding.nodes.clear();  // the firewall may be at either end
    finding.alternatives = {Code::master_not_local, Code::master_unreachable};
    finding.fix.text =
        "Open that port on rank 0's node, and make sure that the address leads there from the other nodes. Run "
        "`ddpdoctor check` on every node to see which is wrong.";
  }
}

// Only one process of a job listens there, so several that fail at once have lost to one of their own.
void weigh_taken_port(const JobLog& job, Case& found) {
  std::set<int> tasks;
  for (const auto* line : found.lines) {
    if (line->speaker.task) tasks.insert(*line->speaker.task);
  }
  const auto several_on_a_node = job.where([](const Sighting& each) {
    return each.role() == Role::exit && each.text.find("srun: ") != std::string::npos &&
           each.text.find(": tasks ") != std::string::npos;
  });
  const auto& first = *found.lines.front();
  if (tasks.size() < 2 && (first.copies < 3 || several_on_a_node.empty())) return;
  auto& finding = found.finding;
  finding.summary = filled_in(
      "Several tasks of one node each started a launcher, and the first one took the port[ {port}]", first.values);
  finding.ranks.clear();
  finding.alternatives.clear();
  finding.fix.text =
      "Start one launcher on each node, with --ntasks-per-node=1: it starts the node's ranks itself. Another port "
      "won't help.";
}

// A rank that itself waits for the others is not what they wait for, though their lines name it.
bool waits_itself(const JobLog& job, const Lines& lines, int rank) {
  const auto code = lines.front()->rule->code;
  if (!is_one_of(code, {Code::missing_ranks, Code::rank_stalled})) return false;
  if (std::ranges::any_of(lines, [&](const Sighting* line) { return line->speaker.rank == rank; })) return true;
  // With no launcher, the store that they reached is rank 0's, which does nothing else until all have joined it.
  return code == Code::missing_ranks && rank == 0 && !job.has_launcher();
}

// Where the logs are of just the ranks that joined, the rest are those that did not.
void name_absent_ranks(const JobLog& job, Case& found) {
  const auto& count = *found.lines.front();
  const auto [joined, world] = std::pair(count.number("joined"), count.number("world"));
  // A launcher's store counts nodes.
  if (!joined || !world || joined >= world || job.has_launcher() || !found.finding.ranks.empty()) return;
  std::set<int> present{0};
  for (const auto* line : job.with({Role::suspect, Role::timeout, Role::lost_peer})) {
    if (line->speaker.rank && line->speaker.rank < world) present.insert(*line->speaker.rank);
  }
  if (std::cmp_not_equal(present.size(), *joined) || (joined == 1 && world > 2)) {
    found.finding.summary += ". Rank 0 ran, and the other ranks never joined it";
    return;
  }
  std::set<int> absent;
  for (int rank = 0; rank < *world; ++rank) {
    if (!present.contains(rank)) absent.insert(rank);
  }
  job.blame(found.finding, absent);
  found.names_culprits = true;
  found.finding.summary += fmt::format(": {} never did", JobLog::culprits_of(found.finding));
}

void weigh_missing_ranks(const JobLog& job, Case& found) {
  const auto& first = *found.lines.front();
  if (const auto world = first.number("world"); world && first.number("joined") > world) {
    found.finding.code = Code::duplicate_rank;
    found.finding.summary = fmt::format("{} processes joined a group of {}", first.value("joined"), *world);
    found.names_culprits = false;
    found.finding.alternatives = {Code::file_store_stale};
    found.finding.fix.text =
        "Give each process a different rank, kill any processes left from earlier jobs, and with file://, remove the "
        "file.";
  }
  const auto is_there = [&](int rank) { return job.has_written(rank); };
  if (std::ranges::any_of(found.finding.ranks, is_there)) found.finding.summary += ", or it did not get that far";
  name_absent_ranks(job, found);
}

Case case_of(const JobLog& job, const Lines& lines) {
  const auto& rule = *lines.front()->rule;
  std::set<int> culprits;
  for (const auto* line : lines) {
    if (const auto culprit = line->number("culprit")) culprits.insert(*culprit);
  }
  std::erase_if(culprits, [&](int rank) { return waits_itself(job, lines, rank); });
  LogValues values;
  for (const auto* line : lines) {
    auto own = line->values;
    if (const auto culprit = line->number("culprit"); culprit && !culprits.contains(*culprit)) own.erase("culprit");
    if (line->rule == &rule) values.merge(own);
  }
  Case found{.finding = {.code = rule.code,
                         .severity = rule.role == Role::warning ? Severity::warning : Severity::error,
                         .summary = filled_in(rule.meaning, values),
                         .fix = job.advice(rule.fix, values),
                         .alternatives = rule.alternatives},
             .lines = lines,
             .names_culprits = culprits.size() == 1 && values.contains("culprit")};
  if (!rule.tell_apart.empty()) found.finding.fix.text += " " + std::string(rule.tell_apart);
  JobLog::blame(found.finding, those(lines, [](const Sighting* line) { return line->rule->blames_speaker; }));
  std::set<std::string> peers;
  for (const auto* line : lines) {
    if (peers.insert(line->value("peer")).second)
      JobLog::blame(found.finding, {.host = job.host_of_address(line->value("peer"))});
  }
  job.blame(found.finding, culprits);
  if (rule.code == Code::gpu_out_of_memory) weigh_out_of_memory(job, found);
  if (rule.code == Code::port_in_use) weigh_taken_port(job, found);
  if (rule.code == Code::address_family_mismatch) name_odd_family(job, found);
  if (rule.code == Code::collective_mismatch) name_odd_collective(found);
  if (rule.code == Code::master_unreachable) weigh_unreached_master(job, found);
  if (rule.code == Code::missing_ranks) weigh_missing_ranks(job, found);
  return found;
}

}  // namespace

Cases cases_from_table(const JobLog& job, const Lines& lines) {
  auto by_meaning = lines;
  std::ranges::stable_sort(by_meaning, {}, &Sighting::rule);
  std::vector<Lines> groups;
  for (const auto* line : by_meaning) {
    auto* group = first_where(groups, [&](const Lines& each) { return each.front()->rule->code == line->rule->code; });
    (group != nullptr ? *group : groups.emplace_back()).push_back(line);
  }
  Cases cases;
  for (const auto& group : groups) cases.push_back(case_of(job, group));
  return cases;
}

Lines lasting_troubles(const JobLog& job) {
  const bool store_failed =
      !job.where([](const Sighting& each) {
            return each.role() == Role::suspect &&
                   is_one_of(each.rule->code, {Code::master_unreachable, Code::rendezvous_no_host});
          })
           .empty();
  const auto failures =
      job.with({Role::ending, Role::timeout, Role::lost_peer, Role::exit, Role::exception, Role::vague});
  std::set<std::pair<std::size_t, std::uint64_t>> places;
  for (const auto* each : failures) places.emplace(each->file, each->line);
  return job.where([&](const Sighting& each) {
    if (each.role() != Role::passing) return false;
    // A node that fails to listen only takes another for the host.
    if (store_failed && each.rule->code != Code::port_in_use) return true;
    const auto next = places.lower_bound({each.file, each.line});
    const bool leads_to_failure =
        next != places.end() && next->first == each.file && next->second <= each.last_line + 2;
    // A wait that is told again and again has other lines between, and none of a step.
    const std::uint64_t slack = each.rule->code == Code::framework_config && job.progress_after(each) == 0 ? 3 : 0;
    return leads_to_failure || job.facts().files[each.file].lines <= each.last_line + slack;
  });
}

// Lightning's ranks each print one line before they meet.
std::optional<Case> announcement_case(const JobLog& job) {
  const auto lines = job.with({Role::announcement});
  if (lines.empty() || !job.with({Role::membership}).empty() || !job.facts().shows_silence()) return std::nullopt;
  std::map<int, std::uint64_t> times;
  for (const auto* line : lines) times[line->speaker.rank.value_or(0)] += line->copies;
  std::set<int> absent;
  for (int rank = 0; rank < lines.front()->number("world"); ++rank) {
    if (!times.contains(rank)) absent.insert(rank);
  }
  // One node's log of a sound job lacks the other nodes' ranks too, but it goes on.
  const auto& last = *lines.back();
  const bool goes_on =
      job.facts().files[last.file].lines > last.last_line + 2 && job.with({Role::ending, Role::suspect}).empty();
  const bool has_twins = std::ranges::any_of(times, [](const auto& each) { return each.second > 1; });
  if (absent.empty() || (goes_on && (!has_twins || job.with({Role::alarm}).empty()))) return std::nullopt;
  Case found{.finding = {.code = Code::duplicate_rank}, .lines = lines, .names_culprits = true};
  for (const auto& [rank, count] : times) {
    if (count > 1) found.finding.ranks.insert(rank);
  }
  const auto never =
      fmt::format("no rank {} of {} announced itself", number_ranges(absent), lines.front()->value("world"));
  if (found.finding.ranks.empty()) {
    found.finding = {.code = Code::missing_ranks, .summary = "In these logs, " + never, .ranks = absent};
  } else {
    found.finding.summary = fmt::format("{} started more than once, and {}", JobLog::culprits_of(found.finding), never);
  }
  found.finding.fix.text =
      "Give each node its own node rank. Under Slurm, start the script with srun and one task for each GPU.";
  return found;
}

std::optional<Case> interrupted_wait_case(const JobLog& job) {
  const auto lines =
      job.where([](const Sighting& each) { return each.role() == Role::ending && each.depth == Depth::rendezvous; });
  if (lines.empty()) return std::nullopt;
  return Case{
      {.code = Code::missing_ranks,
       .summary = "The job was interrupted while it still waited for all its ranks to join",
       .fix = {.text = "Start as many processes as the world size: setting it doesn't start them, but torchrun does. "
                       "If they all ran, run `ddpdoctor check` instead of the job to see why they could not connect."},
       .alternatives = {Code::master_unreachable, Code::port_blocked}},
      lines};
}

std::optional<Case> nccl_warning_case(const JobLog& job) {
  // A job that has got as far as a later collective has got past what NCCL said at its start.
  const auto timeouts = job.with({Role::timeout});
  if (!timeouts.empty() && !TimeoutRecord(*timeouts.front()).is_first()) return std::nullopt;
  const auto lines = job.where([&](const Sighting& each) {
    return each.role() == Role::vague && !each.rule->meaning.empty() && job.progress_after(each) == 0;
  });
  // A socket or a transfer also fails because its peer has gone.
  if (lines.empty() || (!job.with({Role::lost_peer}).empty() &&
                        is_one_of(lines.front()->rule->code, {Code::unreachable_address, Code::rdma_path})))
    return std::nullopt;
  return case_of(job, those(lines, [&](const Sighting* each) { return each->rule == lines.front()->rule; }));
}

}  // namespace ddpdoctor
