#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "cli/ssh/listed_hosts.h"
#include "commands/explain/gather.h"
#include "logs/read_logs.h"
#include "report/saved/saved.h"
#include "report/terminal/sections.h"
#include "system/printing.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr auto gathering_flags = std::to_array<Flag>({
    {"--hosts", "LIST", "Read the LOG paths on each of these hosts, such as n100,n[101-104]"},
    {"--hostfile", "FILE", "Read the hosts from a file, in the format of Open MPI, DeepSpeed or MPICH", "host file"},
});

constexpr std::string_view about =
    "Reads a failed job's logs or flight recorder dumps, finds the error that caused the others, and prints its fix.\n"
    "Give it the logs of all ranks if you have them, because the cause is often in only one.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor explain slurm-1234.out
      Explain one log file.
  ddpdoctor explain logs/
      Explain all the logs in a folder, such as torchrun's --log-dir. Archives need not be unpacked.
  ddpdoctor explain --hosts 'gpu[1-8]' /tmp/job/logs
      Fetch that path and the kernel's log from each node over ssh, and explain them together.
  dmesg | ddpdoctor explain - node3.log
      Explain a log together with this node's kernel log, which is read from standard input.
  ddpdoctor explain loopback-address
      Show what a finding's code means.)";

// A file of that name wins.
std::optional<Code> code_named(const Strings& operands) {
  std::error_code unknown;
  const auto& word = operands.front();
  if (operands.size() > 1 || word == "-" || std::filesystem::exists(word, unknown)) return std::nullopt;
  if (const auto code = code_with_id(word)) return code;
  Strings ids;
  for (const auto& entry : catalogue()) ids.emplace_back(entry.id);
  if (const auto meant = closest_spelling(word, ids))
    throw UsageError(fmt::format("{} is neither a file nor a finding's code; did you mean {}?", shown(word), *meant));
  return std::nullopt;
}

LogFacts read_in_time(const Strings& paths, const Arguments& arguments) {
  const auto timeout = arguments.timeout;
  if (arguments.lists_hosts()) {
    if (contains(paths, "-")) throw UsageError("with --hosts or --hostfile, name the path of the logs on those hosts");
    return gather_logs(listed_hosts(arguments), paths, timeout);
  }
  const auto watchdog = watch_file_system(timeout, "logs");
  return read_logs(paths, timeout, [&] { watchdog->feed(); });
}

ExitCode run(const Arguments& arguments, const Environment& environment) {
  if (arguments.operands.empty() && ::isatty(STDIN_FILENO) != 0)
    throw UsageError("name a log, a folder of logs, - for standard input, or a finding's code");
  const auto paths = arguments.operands.empty() ? Strings{"-"} : arguments.operands;
  const int fd = check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO;
  const auto style = style_for(fd, may_use_colour(arguments, environment), arguments.has("--verbose"));
  if (const auto code = arguments.lists_hosts() ? std::nullopt : code_named(paths)) {
    if (const auto outputs = outputs_of(arguments); !outputs.empty())
      throw UsageError(outputs.front().flag + " can be used only with logs, not with a finding's code");
    print(fd, code_help(*code, style));
    return ExitCode::passed;
  }
  auto [diagnosis, logs] = explain(read_in_time(paths, arguments));
  Report report{.command = "explain", .diagnosis = std::move(diagnosis), .logs = std::move(logs)};
  mask_secrets(report);
  return deliver(std::move(report), arguments, fd, style);
}

}  // namespace

Command explain_command() {
  return {
      .name = "explain",
      .help = "Why did my job fail?",
      .about = about,
      .groups = {reading_group,
                 {"From the nodes, over ssh", FlagUse::doctor, gathering_flags},
                 report_group,
                 formats_group},
      .examples = examples,
      .operand = {"", "LOG", "Log files, folders or archives, - for standard input, or the code of a finding", "log"},
      .run_here = run};
}

}  // namespace ddpdoctor
