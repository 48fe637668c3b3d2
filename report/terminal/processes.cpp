
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "diagnosis/process/words.h"
#include "facts/limits.h"
#include "report/terminal/sections.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

void write_rows(Page& page, std::vector<RunningProcess> rows, bool verbose) {
  constexpr std::size_t most_rows = 16;
  const auto all = rows.size();
  std::map<Activity, std::size_t> counts;
  std::size_t width = 4;
  std::size_t call_width = 0;
  const auto call_of = [](const RunningProcess& row) {
    return row.ring.last_call.empty() ? ""
                                      : fmt::format("{} {}  ", row.ring.has_ended ? "after" : "in", row.ring.last_call);
  };
  for (const auto& row : rows) {
    ++counts[row.activity];
    width = std::max(width, row.node.size());
    call_width = std::max(call_width, call_of(row).size());
  }
  if (!verbose && all > most_rows) {
    // The odd ones stay in sight.
    std::ranges::stable_sort(rows, {}, [&](const RunningProcess& row) { return counts.at(row.activity); });
    rows.resize(most_rows - 1);
  }
  constexpr std::string_view columns = "{:>5}  {:<{}}  {:>7}  {:<8}  {:>5}  {:>10}  {:<{}}{}";
  page.line(2,
            fmt::format(columns, rows.front().is_launcher ? "index" : "rank", "node", width, "pid", "state", "CPU",
                        "I/O", call_width > 0 ? "collective" : "", call_width, "command"),
            Colour::dim);
  for (const auto& row : rows) {
    page.line(2, fmt::format(columns, row.rank ? std::to_string(*row.rank) : "?", row.node, width, row.pid,
                             name_of(row.activity), fmt::format("{:.0f}%", 100 * row.cpus), bytes_text(row.io),
                             call_of(row), call_width, row.command));
  }
  if (rows.size() < all) page.line(2, fmt::format("... and {} more (-v)", all - rows.size()), Colour::dim);
}

// The framework's frame that says most of what it does, and then the user's own.
void write_frames(Page& page, const Stack& stack, bool verbose) {
  constexpr std::size_t most_frames = 4;
  const auto own = std::ranges::find_if(stack, &CodePlace::is_users);
  const auto pytorchs = std::find_if(stack.begin(), own, [](const CodePlace& frame) {
    return frame.file.find("-packages/torch/") != std::string::npos;
  });
  std::size_t listed = 0;
  for (auto frame = stack.begin(); frame != stack.end(); ++frame) {
    if (!verbose && frame != (pytorchs != own ? pytorchs : stack.begin()) &&
        (!frame->is_users() || listed >= most_frames))
      continue;
    page.line(4, place_text(*frame), frame->is_users() ? Colour::plain : Colour::dim);
    ++listed;
  }
}

void write_stacks(Page& page, const std::vector<RunningProcess>& ranks, bool verbose) {
  constexpr std::size_t most_groups = 4;
  std::map<std::vector<CodePlace>, std::vector<const RunningProcess*>> groups;
  for (const auto& rank : ranks) {
    if (!rank.stack.empty()) groups[rank.stack].push_back(&rank);
  }
  std::vector<std::vector<const RunningProcess*>> ordered;
  ordered.reserve(groups.size());
  for (auto& [stack, members] : groups) ordered.push_back(std::move(members));
  std::ranges::stable_sort(ordered, {}, [](const auto& members) { return std::pair(members.size(), members.front()); });
  if (!verbose && ordered.size() > most_groups) ordered.erase(ordered.begin() + most_groups - 1, ordered.end() - 1);
  for (const auto& members : ordered) {
    const bool is_numbered = members.front()->rank.has_value();
    std::set<int> numbers;
    for (const auto* member : members) numbers.insert(member->rank.value_or(member->pid));
    page.line(2, fmt::format("Stack of {}{} {}:", is_numbered ? "rank" : "pid", numbers.size() > 1 ? "s" : "",
                             number_ranges(numbers)));
    write_frames(page, members.front()->stack, verbose);
    for (const auto& worker : members.front()->loader_workers | std::views::take(verbose ? limits::processes : 1)) {
      if (worker.stack.empty()) continue;
      page.line(2, fmt::format("Stack of DataLoader worker {}, of {}:", worker.pid, members.front()->name()));
      write_frames(page, worker.stack, verbose);
    }
  }
  if (ordered.size() < groups.size())
    page.line(2, fmt::format("... and {} more stacks (-v)", groups.size() - ordered.size()), Colour::dim);
}

}  // namespace

void write_processes(Page& page, const RunFacts& facts, bool verbose) {
  auto watched = facts.launch().watch.value_or(0s);
  for (const auto& list : facts.processes) watched = std::max(watched, list.watched);
  page.line(0, fmt::format("{}, watched for {}", host_list(node_names(facts.roster)), duration_text(watched)),
            Colour::bold);
  for (const auto& job : running_jobs(facts)) {
    const auto& first = job.first();
    const auto size = static_cast<std::size_t>(first.world_size.value_or(0));
    page.blank();
    page.line(0, fmt::format("{}{}{}, started {} ago",
                             first.is_orphan     ? "Leftover processes of a job"
                             : first.is_launcher ? "torchrun for a job"
                                                 : "A job",
                             size > 0 ? " of " + count_of(size, first.is_launcher ? "node" : "rank") : "",
                             first.master.empty() ? "" : " at " + first.master, duration_text(first.age)));
    write_rows(page, job.ranks.empty() ? job.launchers : job.ranks, verbose);
    write_stacks(page, job.ranks, verbose);
  }
}

}  // namespace ddpdoctor
