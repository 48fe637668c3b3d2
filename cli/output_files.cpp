#include "cli/output_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "report/bench_table.h"
#include "report/formats.h"
#include "report/json_report.h"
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

// With a sweep's table, which a live run prints row by row.
std::string whole_text(const Report& report, const TerminalStyle& style) {
  const auto text = terminal_report(report, "", style);
  return report.diagnosis.speed ? BenchTable().finish(*report.facts(), report.diagnosis) + "\n" + text : text;
}

std::string rendered(const Report& report, Format format) {
  constexpr std::array renderers{json_report, html_report, markdown_report, junit_report, prometheus_report};
  return renderers.at(static_cast<std::size_t>(format))(report);
}

}  // namespace

bool write_output(const std::string& path, const std::string& content) {
  const int error = path == "-" ? write_all(STDOUT_FILENO, content) : replace_file(path, content);
  if (error != 0) write_all(STDERR_FILENO, fmt::format("ddpdoctor: {}\n", write_failure(path, error)));
  return error == 0;
}

bool save_report(const Report& report, const Arguments& arguments, bool may_print) {
  bool is_saved = true;
  for (const auto& [format, file] : arguments.report_files) {
    if ((may_print || file != "-") && !write_output(file, rendered(report, format))) is_saved = false;
  }
  return is_saved;
}

ExitCode deliver(const Report& report, const Arguments& arguments, int fd, const TerminalStyle& style) {
  const bool is_saved = save_report(report, arguments, true);
  write_all(fd, whole_text(report, style));
  return is_saved ? exit_code_for(report.diagnosis, arguments.strict) : ExitCode::unusable;
}

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict) {
  const bool warned = std::ranges::count(diagnosis.findings, Severity::warning, &Finding::severity) > 0;
  if (diagnosis.verdict == Verdict::fail || (strict && warned)) return ExitCode::failed;
  return diagnosis.verdict == Verdict::incomplete ? ExitCode::incomplete : ExitCode::passed;
}

bool check_output_files(const Arguments& arguments) {
  std::map<std::string, OutputFile> files{
      {"--emit-env", arguments.env_file}, {"--csv", arguments.csv_file}, {"--good-hosts", arguments.good_hosts_file}};
  for (const auto& [format, file] : arguments.report_files) files[flag_for(format)] = file;
  std::map<std::string, std::string> flags;
  for (const auto& [flag, file] : files) {
    require_writable(file);
    if (!file) continue;
    std::error_code unresolved;
    for (const auto& input : arguments.inputs) {
      if (file != "-" && std::filesystem::equivalent(input, *file, unresolved))
        throw UsageError(fmt::format("{} would overwrite the {} {}", flag,
                                     arguments.command == "explain" ? "log" : "report", shown(input)));
    }
    const auto real = std::filesystem::weakly_canonical(std::filesystem::absolute(*file, unresolved), unresolved);
    const auto [earlier, is_new] = flags.emplace(file == "-" || unresolved ? *file : real.string(), flag);
    if (!is_new) throw UsageError(fmt::format("{} and {} name the same file", earlier->second, flag));
  }
  return flags.contains("-");
}

}  // namespace ddpdoctor
