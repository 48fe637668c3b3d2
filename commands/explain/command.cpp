#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input_files.h"
#include "logs/read_logs.h"
#include "report/saved/mask.h"
#include "report/terminal/explanation.h"
#include "system/printing.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

// A file of that name wins.
std::optional<Code> code_named(const Strings& operands) {
  std::error_code unknown;
  const auto& word = operands.front();
  if (operands.size() > 1 || word == "-" || std::filesystem::exists(word, unknown)) return std::nullopt;
  if (const auto code = code_with_id(word)) return code;
  Strings ids;
  for (const auto& entry : catalogue()) ids.emplace_back(entry.id);
  if (const auto meant = closest_spelling(word, ids))
    throw UsageError(fmt::format("{} is no file and no finding's code; did you mean {}?", shown(word), *meant));
  return std::nullopt;
}

LogFacts read_in_time(const Strings& paths, Duration timeout) {
  const auto watchdog = watch_file_system(timeout, "logs");
  return read_logs(paths, timeout, [&] { watchdog->feed(); });
}

}  // namespace

ExitCode explain_command(const Arguments& arguments, const Environment& environment) {
  if (arguments.inputs.empty() && ::isatty(STDIN_FILENO) != 0)
    throw UsageError("name a log, a folder of logs, - for standard input, or a finding's code");
  const auto paths = arguments.inputs.empty() ? Strings{"-"} : arguments.inputs;
  const int fd = check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO;
  const auto style = style_for(fd, may_use_colour(arguments, environment), arguments.verbose);
  if (const auto code = code_named(paths)) {
    if (!arguments.report_files.empty())
      throw UsageError(flag_for(arguments.report_files.begin()->first) + " is for logs, and not for a code's help");
    print(fd, code_help(*code, style));
    return ExitCode::passed;
  }
  auto [diagnosis, logs] = explain(read_in_time(paths, arguments.timeout));
  Report report{.command = arguments.command, .diagnosis = std::move(diagnosis), .logs = std::move(logs)};
  mask_secrets(report);
  return deliver(report, arguments, fd, style);
}

}  // namespace ddpdoctor
