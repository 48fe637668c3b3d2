// What goes with a finding, so that the answer fits a screen: the lines to read, the rest in a sentence, and a test.
#include <ranges>

#include <fmt/format.h>

#include "diagnosis/logs/rules.h"
#include "system/network/address.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

Excerpt traceback_of(const Sighting& line) {
  constexpr std::size_t longest = 110;
  Excerpt excerpt{.title = "Its traceback, in your code"};
  if (line.user_code.empty()) excerpt.title = "Where it was raised";
  for (const auto& frame : std::views::reverse(*line.stack)) {
    const auto package = frame.file.rfind("-packages/");
    const auto file = package == std::string::npos ? frame.file : frame.file.substr(package + 10);
    excerpt.lines.push_back(fmt::format("{}:{} in {}", file, frame.line, frame.function));
    if (frame.is_users() && !frame.source.empty()) excerpt.lines.push_back("  " + shortened(frame.source, longest));
  }
  return excerpt;
}

}  // namespace

Excerpt excerpt_for(const JobLog& job, const Case& found) {
  const auto& finding = found.finding;
  const auto* first = found.lines.empty() ? nullptr : found.lines.front();
  const bool is_of_victim = first == nullptr || is_one_of(first->role(), {Role::timeout, Role::lost_peer, Role::resumed,
                                                                          Role::exit, Role::forced_exit});
  const bool is_of_program =
      finding.code == Code::collective_mismatch || (!is_of_victim && first->depth == Depth::own_code);
  if (is_of_program && first != nullptr && first->stack && !first->stack->empty()) return traceback_of(*first);
  auto lines = is_of_victim && !finding.ranks.empty() ? job.last_lines_of(*finding.ranks.begin()) : Lines{};
  if (lines.empty()) lines = found.shown;
  if (lines.empty()) return {};
  const auto who = JobLog::who(lines.back()->speaker);
  Excerpt excerpt{.title = fmt::format("The last lines {}in {}", who.empty() ? "" : "of " + who + ", ",
                                       job.facts().files[lines.back()->file].name)};
  for (const auto* line : lines) excerpt.lines.push_back(fmt::format("{}: {}", line->line, line->text));
  return excerpt;
}

std::string sequel_of(const Lines& symptoms, const std::set<int>& culprits) {
  Strings parts;
  const auto tell = [&](std::initializer_list<Role> roles, std::string_view what) {
    const auto lines = those(symptoms, [&](const Sighting* each) {
      return is_one_of(each->role(), roles) && !culprits.contains(each->speaker.rank.value_or(-1));
    });
    const auto who = JobLog::culprits_of({.ranks = ranks_of(lines)});
    if (!lines.empty()) parts.push_back(fmt::format("{} {}", who.empty() ? "a rank" : who, what));
  };
  tell({Role::timeout}, "timed out");
  tell({Role::lost_peer}, "lost a peer");
  tell({Role::cause, Role::suspect, Role::vague, Role::exception}, "printed other errors");
  if (std::ranges::any_of(symptoms, [](const Sighting* each) {
        return each->role() >= Role::aftermath && each->role() <= Role::forced_exit;
      }))
    parts.emplace_back("the job was ended");
  return parts.empty() ? "further errors followed" : list_of(parts);
}

Strings stops_of(const JobLog& job) {
  std::map<std::pair<std::size_t, std::optional<int>>, const Sighting*> lasts;
  for (const auto* line : job.with({Role::activity})) {
    auto& last = lasts[{line->file, line->speaker.rank}];
    if (last == nullptr || line->line > last->line) last = line;
  }
  Lines lines;
  for (const auto& [source, line] : lasts) lines.push_back(line);
  Strings stops;
  for (const auto* line : JobLog::in_order(lines)) stops.push_back(job.cite({line}));
  return stops;
}

std::string confirming_command(const JobLog& job, const Finding& finding) {
  using enum Code;
  auto hosts = job.hosts();
  std::erase(hosts, "localhost");
  const auto over_ssh = hosts.size() > 1 || (!hosts.empty() && !finding.nodes.empty())
                            ? " --hosts " + shell_word(whole_host_list(hosts))
                            : "";
  // No test of the hosts says anything of a job's own code, data, settings or needs.
  if (is_one_of(finding.code,
                {local_rank_flag, hangup, job_cancelled, rank_exception, index_out_of_range, unused_parameters,
                 marked_ready_twice, not_converged, gpu_out_of_memory, host_out_of_memory, peer_died, storage_fault,
                 extension_build, package_mismatch, framework_config, path_missing, tensor_unsupported}))
    return "";
  const bool suspects_hosts = !finding.alternatives.empty() && finding.alternatives.front() != collective_mismatch;
  if (is_one_of(finding.code, {collective_mismatch, rank_stalled}) ||
      (finding.code == collective_timeout && !suspects_hosts))
    return fmt::format("ddpdoctor ps{}  # while it hangs", over_ssh);
  if (finding.code == gpu_hardware) return "ddpdoctor smoke" + over_ssh;

  const auto dialled =
      job.where([](const Sighting& each) { return each.values.contains("master") && each.number("port"); });
  const auto bound = job.where([](const Sighting& each) { return each.number("port").has_value(); });
  if (dialled.empty() && finding.code == port_in_use && !bound.empty())
    return fmt::format(
        "ddpdoctor check --nnodes=1 --master-port={}  # on that node; names the process that has the port",
        *bound.front()->number("port"));
  if (dialled.empty())
    return over_ssh.empty() ? "ddpdoctor check  # on each node, instead of the job and with its launcher's flags"
                            : "ddpdoctor check" + over_ssh;
  const auto master =
      host_and_port(dialled.front()->value("master"), static_cast<Port>(*dialled.front()->number("port")));
  if (finding.code == rendezvous_no_host)
    return fmt::format("ddpdoctor check --rdzv-backend=c10d {} --nnodes={}  # on each node",
                       shell_word("--rdzv-endpoint=" + master),
                       std::max({hosts.size(), job.facts().files.size(), std::size_t{2}}));
  return fmt::format("ddpdoctor check {}  # on each node", shell_word("--master=" + master));
}

}  // namespace ddpdoctor
