#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "cli/group_command.h"
#include "logs/read_logs.h"
#include "report/explanation_report.h"
#include "report/json_report.h"
#include "system/files.h"
#include "system/phrases.h"
#include "system/usage_error.h"
#include "system/watchdog.h"

namespace ddpdoctor {
namespace {

// A file of that name wins.
std::optional<Code> code_named(const Strings& operands) {
  std::error_code unknown;
  const auto& word = operands.front();
  if (operands.size() > 1 || word == "-" || std::filesystem::exists(word, unknown)) return std::nullopt;
  Strings ids;
  for (const auto& entry : catalogue()) {
    if (entry.id == word) return entry.code;
    ids.emplace_back(entry.id);
  }
  if (const auto meant = closest_spelling(word, ids))
    throw UsageError(fmt::format("{} is no file and no finding's code; did you mean {}?", shown(word), *meant));
  return std::nullopt;
}

LogFacts read_in_time(const Strings& paths, const Arguments& arguments) {
  std::error_code unknown;
  for (const auto& path : paths) {
    if (arguments.json_file && arguments.json_file != "-" &&
        std::filesystem::equivalent(path, *arguments.json_file, unknown))
      throw UsageError(fmt::format("--json would overwrite the log {}", shown(path)));
  }
  // A pipe's own deadline comes first.
  const auto limit = arguments.timeout + 2s;
  Watchdog watchdog(limit, [limit] {
    write_all(STDERR_FILENO,
              fmt::format("ddpdoctor: the logs' file system did not answer for {}\n", duration_text(limit)));
    ::_exit(static_cast<int>(ExitCode::unusable));
  });
  return read_logs(paths, arguments.timeout, [&] { watchdog.feed(); });
}

}  // namespace

ExitCode explain_command(const Arguments& arguments, const Environment& environment) {
  if (arguments.logs.empty() && ::isatty(STDIN_FILENO) != 0)
    throw UsageError("name a log, a folder of logs, - for standard input, or a finding's code");
  const auto paths = arguments.logs.empty() ? Strings{"-"} : arguments.logs;
  const int fd = check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO;
  const auto style = style_for(fd, may_use_colour(arguments, environment), arguments.verbose);
  if (const auto code = code_named(paths)) {
    if (arguments.json_file) throw UsageError("--json is for logs, and not for a code's help");
    write_all(fd, code_help(*code, style));
    return ExitCode::passed;
  }
  const auto explanation = explain(read_in_time(paths, arguments));
  const bool is_saved = !arguments.json_file || write_output(*arguments.json_file, json_report(explanation));
  write_all(fd, terminal_explanation(explanation, style));
  return is_saved ? exit_code_for(explanation.diagnosis, arguments.strict) : ExitCode::unusable;
}

}  // namespace ddpdoctor
