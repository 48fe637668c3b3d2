#include "cli/output_files.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "cli/shared_file.h"
#include "diagnosis/ignoring.h"
#include "report/formats.h"
#include "report/json/json_report.h"
#include "report/terminal/bench_table.h"
#include "report/terminal/sections.h"
#include "system/printing.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// With a sweep's table, which a live run prints row by row.
std::string whole_text(const Report& report, const TerminalStyle& style) {
  const auto text = terminal_report(report, "", style);
  return report.diagnosis.speed ? BenchTable().finish(*report.facts(), report.diagnosis) + "\n" + text : text;
}

}  // namespace

std::string rendered(const Report& report, Format format) {
  constexpr std::array renderers{json_report, html_report, markdown_report, junit_report, prometheus_report};
  return renderers.at(static_cast<std::size_t>(format))(report);
}

std::vector<Output> outputs_of(const Arguments& arguments) {
  std::vector<Output> outputs;
  for (const auto* flag : arguments.command->listed_flags()) {
    if (const auto path = arguments.value(flag->name()); path && flag->file == output_file)
      outputs.push_back({flag->name(), *path});
  }
  return outputs;
}

bool is_standard_output(const std::string& path) {
  std::error_code absent;
  return path == "-" ||
         (std::filesystem::is_regular_file(path, absent) && std::filesystem::equivalent(path, "/dev/stdout", absent));
}

std::string write_failure(const std::string& path, int error) {
  const auto why = error == ETIMEDOUT ? "the program that reads it accepted no data within --timeout"
                   : error == ENXIO   ? "nothing reads from it"
                                      : error_text(error);
  return fmt::format("can't write {}: {}", shown(path), why);
}

bool write_output(const std::string& path, std::string content, const Replacement& how) {
  const auto watchdog = watch_file_system(how.patience, "outputs");
  if (is_standard_output(path)) {
    print(STDOUT_FILENO, std::move(content), Printout::file);
    return true;
  }
  const int error = replace_file(path, content, how);
  if (error == 0 || error == ECANCELED) return true;
  print(STDERR_FILENO, fmt::format("ddpdoctor: {}\n", write_failure(path, error)));
  return false;
}

std::string why_good_hosts_stay(const Arguments& arguments, const Diagnosis& diagnosis) {
  const auto path = arguments.value("--good-hosts");
  if (!path) return "";
  const auto watchdog = watch_file_system(arguments.timeout, "outputs");
  if (is_standard_output(*path) || !SharedFile(*path).is_unsigned()) return "";
  const auto fitness = diagnosis.fitness.value_or(Fitness{});
  for (const auto& name : split(read_file(*path, 4 << 20).value_or(""), '\n')) {
    if (is_a_host(name) && !contains(fitness.good, name) && !contains(fitness.bad, name) &&
        !contains(fitness.undetermined, name))
      return fmt::format(
          "--good-hosts would overwrite {}, which lists {}, a node that is not in this run. Remove that file first",
          shown(*path), shown(name));
  }
  return "";
}

ExitCode deliver(Report report, const Arguments& arguments, int fd, const TerminalStyle& style) {
  ignore(report.diagnosis, arguments.ignored_codes);
  bool is_saved = true;
  for (const auto format : all_values<Format>()) {
    if (const auto file = arguments.value(flag_for(format)))
      is_saved &= write_output(*file, rendered(report, format), {arguments.timeout});
  }
  print(fd, whole_text(report, style));
  return is_saved ? exit_code_for(report.diagnosis, arguments.has("--strict")) : ExitCode::unusable;
}

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict) {
  const bool warned = std::ranges::count(diagnosis.findings, Severity::warning, &Finding::severity) > 0;
  if (diagnosis.verdict == Verdict::fail || (strict && warned)) return ExitCode::failed;
  return diagnosis.verdict == Verdict::incomplete ? ExitCode::incomplete : ExitCode::passed;
}

std::unique_ptr<Watchdog> watch_file_system(Duration timeout, std::string_view contents) {
  const auto limit = timeout + 2s;  // a pipe's own deadline comes first
  auto message = fmt::format("ddpdoctor: the {}' file system did not answer for {}\n", contents, duration_text(limit));
  return std::make_unique<Watchdog>(limit, [message = std::move(message)] {
    write_all(STDERR_FILENO, message);
    ::_exit(static_cast<int>(ExitCode::unusable));
  });
}

}  // namespace ddpdoctor
