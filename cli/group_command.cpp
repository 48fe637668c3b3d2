#include "cli/group_command.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "check/session.h"
#include "cli/console.h"
#include "cli/options.h"
#include "report/bench_table.h"
#include "report/csv_report.h"
#include "report/env_script.h"
#include "report/json_report.h"
#include "report/training_report.h"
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

// Whether one of them is standard output.
bool check_output_files(const Arguments& arguments) {
  std::map<std::string, std::string_view> flags;
  for (const auto& [flag, file] :
       {std::pair{"--json", arguments.json_file}, {"--emit-env", arguments.env_file}, {"--csv", arguments.csv_file}}) {
    require_writable(file);
    if (!file) continue;
    std::error_code unresolved;
    const auto real = std::filesystem::weakly_canonical(std::filesystem::absolute(*file, unresolved), unresolved);
    const auto [earlier, is_new] = flags.emplace(file == "-" || unresolved ? *file : real.string(), flag);
    if (!is_new) throw UsageError(fmt::format("{} and {} name the same file", earlier->second, flag));
  }
  return flags.contains("-");
}

// What one doctor shows and saves.
class Presenter {
 public:
  Presenter(const Arguments& arguments, const Environment& environment, const CheckOptions& options, int report_fd)
      : arguments_(arguments),
        hostname_(options.host.hostname),
        colour_(!arguments.no_colour && value_of(environment, "NO_COLOR").empty() &&
                value_of(environment, "TERM") != "dumb"),
        speaks_(!options.launch.under_agent || options.launch.local_rank.value_or(0) == 0),
        report_fd_(report_fd),
        progress_(style_for(STDERR_FILENO, colour_, arguments.verbose)) {}

  CheckObserver observer() {
    return {.on_waiting =
                [this](const Roster& roster, Duration waited) {
                  if (speaks_) progress_.waiting(roster, waited);
                },
            .on_testing =
                [this](std::string_view what) {
                  if (speaks_) progress_.working(std::string(what));
                },
            .on_interim =
                [this](const RunFacts& facts) {
                  if (speaks_) progress_.so_far(interim_findings(facts), hostname_);
                },
            .on_measuring =
                [this](const RunFacts& facts) {
                  if (speaks_) show_rows(facts);
                },
            .on_training =
                [this](const RunFacts& facts) {
                  if (speaks_) progress_.going_on(training_progress(facts));
                },
            .on_final = [this](const RunFacts& facts, Position self) { conclude(facts, self); }};
  }

  ExitCode exit_code() const { return table_is_lost_ ? ExitCode::unusable : exit_code_; }

 private:
  // A reader that has had enough is no failure, and must not take this node out of the group.
  void write_table(const std::string& text) {
    const int error = write_all(report_fd_, text);
    if (error == 0 || error == EPIPE || std::exchange(table_is_lost_, true)) return;
    write_all(STDERR_FILENO, fmt::format("ddpdoctor: can't write the table: {}\n", error_text(error)));
  }

  void show_rows(const RunFacts& facts) {
    progress_.clear();
    write_table(table_.advance(facts));
    progress_.working(table_.progress(facts));
  }

  void conclude(const RunFacts& facts, Position self) {
    const auto diagnosis = judge(facts);
    progress_.clear();
    exit_code_ = exit_code_for(diagnosis, arguments_.strict);
    const auto save = [&](const OutputFile& file, const auto& content) {
      if (file && (speaks_ || file != "-") && !write_output(*file, content())) exit_code_ = ExitCode::unusable;
    };
    save(arguments_.json_file, [&] { return json_report(facts, diagnosis, self); });
    save(arguments_.env_file, [&] { return env_script(facts.roster, diagnosis.findings); });
    save(arguments_.csv_file, [&] { return csv_report(facts); });
    if (!speaks_) return;
    // A sweep's standard output is for its table alone.
    const int fd = arguments_.sweep ? STDERR_FILENO : report_fd_;
    const auto style = style_for(fd, colour_, arguments_.verbose);
    if (diagnosis.speed) write_table(table_.finish(facts, diagnosis));
    const bool in_full = !diagnosis.speed || arguments_.verbose;
    write_all(fd, in_full ? terminal_report(facts, diagnosis, self, style)
                          : terminal_findings(diagnosis.findings, facts.roster[self].node, style));
  }

  const Arguments& arguments_;
  std::string hostname_;
  bool colour_;
  bool speaks_;  // torchrun's workers share one terminal
  int report_fd_;
  Progress progress_;
  BenchTable table_;
  bool table_is_lost_ = false;
  ExitCode exit_code_ = ExitCode::incomplete;
};

}  // namespace

ExitCode group_command(const Arguments& arguments, const Environment& environment) {
  const int report_fd = check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO;
  const auto options = options_from(arguments, environment);
  Presenter presenter(arguments, environment, options, report_fd);
  run_check(options, presenter.observer());
  for (const pid_t pid : reap_children(1s)) {
    write_all(STDERR_FILENO,
              fmt::format("ddpdoctor: helper process {} is stuck in the kernel and can't be ended\n", pid));
  }
  return presenter.exit_code();
}

}  // namespace ddpdoctor
