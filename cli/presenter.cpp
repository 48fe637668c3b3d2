#include "cli/presenter.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/format.h>

#include "cli/group_command.h"
#include "diagnosis/launch/rules.h"
#include "logs/read_logs.h"
#include "report/formats.h"
#include "report/saved/saved.h"
#include "system/printing.h"

namespace ddpdoctor {
namespace {

// Without a script and its arguments, which may hold secrets.
std::string flags_line(const Arguments& arguments) {
  Strings line{"ddpdoctor", std::string(arguments.command->name)};
  for (const auto* flags : {&arguments.job_flags, &arguments.flags}) {
    for (const auto& [flag, value] : *flags)
      append(line, value.empty() ? Strings{flag} : Strings{flag, shell_word(value)});
  }
  return join(line, " ");
}

}  // namespace

bool is_spokesman(const RunFacts& facts, Position self) {
  const auto has_left = [&](const Member& member) {
    const auto gone = std::ranges::find(facts.departures, member.id, &Departure::member);
    return gone != facts.departures.end() && (gone->is_unannounced() || gone->how == Leaving::lost_ssh);
  };
  if (!has_left(facts.roster[facts.coordinator])) return self == facts.coordinator;
  return first_where(facts.roster, std::not_fn(has_left)) == &facts.roster[self];
}

Presenter::Presenter(GroupCommand& command, const Environment& environment)
    : command_(command),
      arguments_(command.arguments()),
      colour_(may_use_colour(arguments_, environment)),
      report_fd_(check_output_files(arguments_) ? STDERR_FILENO : STDOUT_FILENO),
      progress_(style(STDERR_FILENO)) {
  for (const auto& [flag, path] : outputs_of(arguments_)) files_.emplace(path, SharedFile(path));
}

Observer Presenter::observer(const Host& host, const Launch& launch) {
  const bool is_shared = launch.shares_a_terminal();
  const bool speaks = is_shared ? launch.index.value == 0 : !launch.under_agent || launch.local_rank.value_or(0) == 0;
  const bool is_long = launch.smoke && launch.smoke->soak > Duration{};  // so that a log shows its progress too
  const auto aloud = [speaks](const auto& show) {
    return [speaks, show](const auto&... news) {
      if (speaks) show(news...);
    };
  };
  return {.on_waiting = aloud([this](const Roster& roster, Duration waited) { progress_.waiting(roster, waited); }),
          .on_testing = aloud([this, is_long](std::string_view what) {
            is_long ? progress_.going_on(printable(what)) : progress_.working(printable(what));
          }),
          .on_interim = aloud([this, own = host.hostname](const RunFacts& facts) {
            progress_.so_far(with_secrets_masked(interim_findings(facts)), own);
          }),
          .on_progress = aloud([this](const RunFacts& facts) { command_.show_progress(facts, *this); }),
          .on_final = [this, is_shared, speaks](const RunFacts& facts, Position self) {
            // A launcher's tasks are given one name for a file, which is the group's or else rank 0's.
            may_save_ = !is_shared || is_majority(facts) ||
                        (facts.dropouts.empty() && facts.roster.front().launch.index.value == 0);
            // The rows so far were rank 0's to show, and so are the rest.
            const bool has_table = facts.bench && facts.departures.empty();
            speaks_ = is_shared && !has_table ? is_spokesman(facts, self) : speaks;
            conclude(facts, self);
          }};
}

void Presenter::refuse(const std::string& why) {
  print(STDERR_FILENO, "ddpdoctor: " + why + "\n");
  exit_code_ = ExitCode::unusable;
}

void Presenter::save(const std::string& flag, const std::function<std::string()>& content) {
  if (!arguments_.has(flag) || !may_save_) return;
  const auto& path = arguments_.flags.at(flag);
  if (path == "-" && !speaks_) return;
  const auto confirm = [&](int fd) {
    if (files_.at(path).is_open_to(backing_)) {
      SharedFile::sign(fd, backing_);
      return true;
    }
    print(
        STDERR_FILENO,
        fmt::format("ddpdoctor: {} is left as it is, since other doctors have saved their result there\n", shown(path)),
        Printout::progress);
    return false;
  };
  if (!write_output(path, content(), {arguments_.timeout, confirm})) exit_code_ = ExitCode::unusable;
}

void Presenter::conclude(const RunFacts& facts, Position self) {
  Report report{.command = std::string(arguments_.command->name),
                .diagnosis = judge(facts, read_rehearsal_logs(facts)),
                .groups = {{facts, wall_clock()}}};
  if (command_.tests_nodes()) report.command_line = flags_line(arguments_);
  mask_secrets(report);
  auto& diagnosis = report.diagnosis;
  if (!command_.tests_nodes()) diagnosis.fitness.reset();
  progress_.clear();
  exit_code_ = exit_code_for(diagnosis, arguments_.has("--strict"));
  backing_ = Backing::of(facts, self);
  for (const auto format : all_values<Format>()) save(flag_for(format), [&] { return rendered(report, format); });
  save("--emit-env", [&] { return env_script(facts.roster, diagnosis.findings); });
  command_.save(report, *this);
  if (!speaks_) return;
  command_.show(report, facts.roster.empty() ? "" : facts.roster.at(self).node, *this);
  await_printing(1s);  // before another doctor exits, and the launcher kills this one
}

}  // namespace ddpdoctor
