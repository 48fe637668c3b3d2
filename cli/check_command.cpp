#include "cli/check_command.h"

#include <algorithm>

#include <fmt/format.h>

#include "check/session.h"
#include "cli/console.h"
#include "cluster/read_launch.h"
#include "probes/host.h"
#include "report/env_script.h"
#include "report/json_report.h"
#include "system/child.h"
#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using OutputFile = std::optional<std::string>;

std::string write_failure(const std::string& path, int error) {
  return fmt::format("can't write {}: {}", shown(path), error_text(error));
}

void require_writable(const OutputFile& file) {
  if (!file || file == "-") return;
  if (const int error = check_writable(*file); error != 0) throw UsageError(write_failure(*file, error));
}

bool write_output(const std::string& path, const std::string& content) {
  const int error = path == "-" ? write_all(STDOUT_FILENO, content) : replace_file(path, content);
  if (error != 0) write_all(STDERR_FILENO, fmt::format("ddpdoctor: {}\n", write_failure(path, error)));
  return error == 0;
}

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict) {
  const bool warned = std::ranges::count(diagnosis.findings, Severity::warning, &Finding::severity) > 0;
  if (diagnosis.verdict == Verdict::fail || (strict && warned)) return ExitCode::failed;
  return diagnosis.verdict == Verdict::incomplete ? ExitCode::incomplete : ExitCode::passed;
}

CheckOptions options_from(const Arguments& arguments, const Environment& environment) {
  require_writable(arguments.json_file);
  require_writable(arguments.env_file);
  if (arguments.json_file && arguments.json_file == arguments.env_file) {
    throw UsageError("--json and --emit-env name the same file");
  }
  CheckOptions options{.host = inspect_host(environment),
                       .token = arguments.token.value_or(value_of(environment, "DDPDOCTOR_TOKEN")),
                       .timeout = arguments.timeout,
                       .idle = arguments.idle};
  options.launch = read_launch(arguments.job_flags, environment, options.host);
  options.launch.ignored = arguments.ignored;
  return options;
}

}  // namespace

ExitCode check_command(const Arguments& arguments, const Environment& environment) {
  const auto options = options_from(arguments, environment);
  const bool colour =
      !arguments.no_colour && value_of(environment, "NO_COLOR").empty() && value_of(environment, "TERM") != "dumb";
  const int report_fd = arguments.json_file == "-" || arguments.env_file == "-" ? STDERR_FILENO : STDOUT_FILENO;
  // torchrun's workers share one terminal.
  const bool speaks = !options.launch.under_agent || options.launch.local_rank.value_or(0) == 0;
  Progress progress(style_for(STDERR_FILENO, colour, arguments.verbose));
  auto exit_code = ExitCode::incomplete;

  const auto on_final = [&](const RunFacts& facts, Position self) {
    const auto diagnosis = judge(facts);
    progress.clear();
    exit_code = exit_code_for(diagnosis, arguments.strict);
    const bool json_saved = !arguments.json_file || write_output(*arguments.json_file, json_report(facts, diagnosis));
    const bool env_saved =
        !arguments.env_file || write_output(*arguments.env_file, env_script(facts.roster, diagnosis.findings));
    if (!json_saved || !env_saved) exit_code = ExitCode::unusable;
    const auto style = style_for(report_fd, colour, arguments.verbose);
    if (speaks) write_all(report_fd, terminal_report(facts, diagnosis, self, style));
  };
  run_check(options, {.on_waiting =
                          [&](const Roster& roster, Duration waited) {
                            if (speaks) progress.waiting(roster, waited);
                          },
                      .on_interim =
                          [&](const RunFacts& facts) {
                            if (speaks) progress.so_far(interim_findings(facts), options.host.hostname);
                          },
                      .on_final = on_final});

  for (const pid_t pid : reap_children(1s)) {
    write_all(STDERR_FILENO,
              fmt::format("ddpdoctor: helper process {} is stuck in the kernel and can't be ended\n", pid));
  }
  return exit_code;
}

}  // namespace ddpdoctor
