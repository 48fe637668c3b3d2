#include "cli/presenter.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/format.h>

#include "cli/console.h"
#include "cli/input_files.h"
#include "diagnosis/smoke/fitness.h"
#include "report/csv.h"
#include "report/env_script.h"
#include "report/saved/mask.h"
#include "report/terminal/bench_table.h"
#include "report/terminal/smoke.h"
#include "report/terminal/training.h"
#include "session/session.h"
#include "system/printing.h"

namespace ddpdoctor {

bool is_spokesman(const RunFacts& facts, Position self) {
  const auto has_left = [&](const Member& member) {
    const auto gone = std::ranges::find(facts.departures, member.id, &Departure::member);
    return gone != facts.departures.end() && (gone->is_unannounced() || gone->how == Leaving::lost_ssh);
  };
  if (!has_left(facts.roster[facts.coordinator])) return self == facts.coordinator;
  return first_where(facts.roster, std::not_fn(has_left)) == &facts.roster[self];
}

Presenter::Presenter(const Arguments& arguments, const Environment& environment)
    : arguments_(arguments),
      colour_(may_use_colour(arguments, environment)),
      report_fd_(check_output_files(arguments) ? STDERR_FILENO : STDOUT_FILENO),
      progress_(style_for(STDERR_FILENO, colour_, arguments.verbose)) {
  for (const auto& [flag, path] : outputs_of(arguments)) files_.emplace(path, SharedFile(path));
}

CheckObserver Presenter::observer(const Host& host, const Launch& launch) {
  const bool is_shared = launch.shares_a_terminal();
  const bool speaks = is_shared ? launch.index.value == 0 : !launch.under_agent || launch.local_rank.value_or(0) == 0;
  const auto aloud = [speaks](const auto& show) {
    return [speaks, show](const auto&... news) {
      if (speaks) show(news...);
    };
  };
  return {.on_waiting = aloud([this](const Roster& roster, Duration waited) { progress_.waiting(roster, waited); }),
          .on_testing = aloud([this](std::string_view what) { progress_.working(printable(what)); }),
          .on_interim = aloud([this, own = host.hostname](const RunFacts& facts) {
            progress_.so_far(with_secrets_masked(interim_findings(facts)), own);
          }),
          .on_measuring = aloud([this](const RunFacts& facts) { show_rows(facts); }),
          .on_training = aloud([this](const RunFacts& facts) { progress_.going_on(training_progress(facts)); }),
          .on_final = [this, is_shared, speaks](const RunFacts& facts, Position self) {
            // A launcher's tasks are given one name for a file, which is the group's or else rank 0's.
            may_save_ = !is_shared || is_majority(facts) ||
                        (facts.dropouts.empty() && facts.roster.front().launch.index.value == 0);
            // The rows so far were rank 0's to show, and so are the rest.
            const bool has_table = facts.bench && facts.departures.empty();
            conclude(facts, self, is_shared && !has_table ? is_spokesman(facts, self) : speaks);
          }};
}

void Presenter::save(const std::string& path, std::string content, const Backing& backing) {
  const auto confirm = [&](int fd) {
    if (files_.at(path).is_open_to(backing)) {
      SharedFile::sign(fd, backing);
      return true;
    }
    print(
        STDERR_FILENO,
        fmt::format("ddpdoctor: {} is left as it is, since other doctors have saved their result there\n", shown(path)),
        Printout::progress);
    return false;
  };
  if (!write_output(path, std::move(content), {arguments_.timeout, confirm})) exit_code_ = ExitCode::unusable;
}

// A user's own list looks just like an earlier output, but then it has names that this run knows nothing of.
bool Presenter::may_list_hosts_in(const std::string& path, const Fitness& fitness) {
  const auto watchdog = watch_file_system(arguments_.timeout, "outputs");
  if (is_standard_output(path) || !files_.at(path).is_unsigned()) return true;
  const auto names = split(read_file(path, 4 << 20).value_or(""), '\n');
  const auto* other = first_where(names, [&](const std::string& name) {
    return is_a_host(name) && !contains(fitness.good, name) && !contains(fitness.bad, name) &&
           !contains(fitness.undetermined, name);
  });
  if (other == nullptr) return true;
  print(STDERR_FILENO,
        fmt::format(
            "ddpdoctor: --good-hosts would overwrite {}, which lists {}, no node of this run. Remove that file first\n",
            shown(path), shown(*other)));
  exit_code_ = ExitCode::unusable;
  return false;
}

void Presenter::show_rows(const RunFacts& facts) {
  progress_.clear();
  print(report_fd_, table_.advance(facts));
  progress_.working(table_.progress(facts));
}

void Presenter::conclude(const RunFacts& facts, Position self, bool speaks) {
  Report report{.command = arguments_.command, .diagnosis = judge(facts), .groups = {{facts, wall_clock()}}};
  mask_secrets(report);
  auto& diagnosis = report.diagnosis;
  if (!arguments_.smoke) diagnosis.fitness.reset();
  progress_.clear();
  exit_code_ = exit_code_for(diagnosis, arguments_.strict);
  const auto keep = [&](const std::optional<std::string>& file, const auto& content) {
    if (file && may_save_ && (speaks || file != "-")) save(*file, content(), Backing::of(facts, self));
  };
  for (const auto& output : arguments_.report_files)
    keep(output.second, [&] { return rendered(report, output.first); });
  keep(arguments_.env_file, [&] { return env_script(facts.roster, diagnosis.findings); });
  keep(arguments_.csv_file, [&] { return csv_report(facts); });
  const auto fitness = diagnosis.fitness.value_or(Fitness{});
  if (const auto& file = arguments_.good_hosts_file; file && may_list_hosts_in(*file, fitness))
    keep(file, [&] { return good_hosts_file(fitness); });
  if (!speaks) return;
  // A sweep's standard output is for its table alone.
  const int fd = arguments_.sweep ? STDERR_FILENO : report_fd_;
  const auto style = style_for(fd, colour_, arguments_.verbose);
  if (diagnosis.speed) print(report_fd_, table_.finish(facts, diagnosis));
  const bool in_full = !diagnosis.speed || arguments_.verbose;
  const auto own_node = facts.roster.empty() ? "" : facts.roster.at(self).node;
  print(fd,
        in_full ? terminal_report(report, own_node, style) : terminal_findings(diagnosis.findings, own_node, style));
  await_printing(1s);  // before another doctor exits, and the launcher kills this one
}

}  // namespace ddpdoctor
