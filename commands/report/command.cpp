#include <unistd.h>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "facts/limits.h"
#include "report/formats.h"
#include "report/saved/saved.h"
#include "report/terminal/sections.h"
#include "system/text/saved_text.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr auto saved_flags = std::to_array<Flag>({
    {"--compare", "", "Compare two reports, OLD NEW: show changed settings, new findings and regressions"},
    {"--redact", "", "Replace host names, users, paths and addresses with placeholders"},
    {"--csv", "FILE", "Write the rows of a bench report as CSV; - is standard output", output_file},
});

constexpr std::string_view about =
    "Reads reports that other commands saved with --json. It shows one again or converts it to another format, merges\n"
    "those of nodes that could not reach each other, or compares two runs.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor report run.json --html run.html
      Show a saved report, and convert it to a web page.
  ddpdoctor report run.json --redact --markdown -
      Print it as Markdown for a bug report, with host names, users, paths and addresses replaced.
  ddpdoctor report node1.json node2.json
      Merge the reports of nodes that could not reach each other into one diagnosis.
  ddpdoctor report --compare monday.json today.json
      Show what has changed or become slower between two runs.)";

std::vector<Report> read_reports(const Strings& paths, Duration timeout) {
  const auto watchdog = watch_file_system(timeout, "reports");
  std::vector<Report> reports;
  for (const auto& path : paths) {
    watchdog->feed();
    const auto text =
        read_saved_text("the report", path == "-" ? "/dev/stdin" : path, largest_report, Clock::now() + timeout);
    watchdog->feed();
    try {
      auto report = read_report(text);
      // Each node of a large group has the whole of it, so copies are not kept.
      const auto is_copy = [&](const Report& known) { return has_same_doctors(known, report); };
      if (paths.size() <= 2 || std::ranges::none_of(reports, is_copy)) reports.push_back(std::move(report));
    } catch (const UnusableReport& error) {
      throw UsageError(fmt::format("the report {}: {}", shown(path), error.what()));
    }
  }
  return reports;
}

Report outcome_of(std::vector<Report> reports, const Arguments& arguments) {
  try {
    if (arguments.has("--redact")) redact(reports);
    if (!arguments.has("--compare")) return merged(std::move(reports));
    return compared(reports.front(), reports.back());
  } catch (const UnusableReport& error) {
    throw UsageError(
        fmt::format("{}: {}", arguments.has("--compare") ? "--compare" : "the reports can't be merged", error.what()));
  }
}

// Those that only one command has. False where one could not be written.
bool save_own_outputs(const Report& report, const Arguments& arguments) {
  const auto& diagnosis = report.diagnosis;
  if ((arguments.has("--good-hosts") || arguments.has("--bad-hosts")) && !diagnosis.fitness)
    throw UsageError("--good-hosts and --bad-hosts need the report of a smoke test");
  if (arguments.has("--csv") && (report.facts() == nullptr || !report.facts()->bench))
    throw UsageError("--csv needs a report from `ddpdoctor bench`");
  if (const auto why = why_good_hosts_stay(arguments, diagnosis); !why.empty()) throw UsageError(why);
  bool is_saved = true;
  const auto save = [&](const std::string& flag, const auto& content) {
    if (const auto path = arguments.value(flag)) is_saved &= write_output(*path, content(), {arguments.timeout});
  };
  save("--good-hosts", [&] { return good_hosts_file(*diagnosis.fitness); });
  save("--bad-hosts", [&] { return bad_hosts_file(diagnosis); });
  save("--csv", [&] { return csv_report(*report.facts()); });
  return is_saved;
}

ExitCode run(const Arguments& arguments, const Environment& environment) {
  const auto& paths = arguments.operands;
  if (paths.empty()) throw UsageError("name a report that --json FILE wrote, or - for standard input");
  if (arguments.has("--compare") && paths.size() != 2) throw UsageError("--compare takes two reports: OLD NEW");
  if (paths.size() > limits::members)
    throw UsageError(fmt::format("at most {} reports can be merged", limits::members));
  const int fd = check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO;
  auto report = outcome_of(read_reports(paths, arguments.timeout), arguments);
  // What has changed is the whole point of a comparison, so its lists are never cut.
  const auto style =
      style_for(fd, may_use_colour(arguments, environment), arguments.has("--verbose") || arguments.has("--compare"));
  const bool is_saved = save_own_outputs(report, arguments);
  const auto code = deliver(std::move(report), arguments, fd, style);
  return is_saved ? code : ExitCode::unusable;
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .help = "Show, merge, compare or redact saved results",
          .about = about,
          .groups = {{doctor_group.title, FlagUse::doctor, saved_flags},
                     reading_group,
                     report_group,
                     formats_group,
                     host_lists_group},
          .examples = examples,
          .operand = {"", "REPORT", "Files that --json wrote, or - for standard input", "report"},
          .run_here = run};
}

}  // namespace ddpdoctor
