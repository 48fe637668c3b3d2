#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/group_command.h"
#include "cli/output_files.h"
#include "cluster/launch/url.h"
#include "commands/smoke/stages.h"
#include "report/saved/saved.h"
#include "report/terminal/sections.h"
#include "system/codec.h"
#include "system/text/saved_text.h"
#include "system/usage_error.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr auto smoke_flags = std::to_array<Flag>({
    {"--budget", "SECONDS", "Fit the work to this time (60)"},
    {"--only", "STAGES", "Some of check,links,compute,collective,train"},
    {"--skip", "STAGES", "All but these"},
    {"--baseline", "FILE", "Judge against the --json report of a sound run", "baseline"},
    {"--good-hosts", "FILE", "Write the good nodes, one a line; - is standard output", output_file},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor smoke --hosts 'n[100-107]' --copy --good-hosts good.txt
      From any machine that can ssh to them.
  srun --nodes 8 --ntasks-per-node 1 ddpdoctor smoke --json sound.json
      Under Slurm, or likewise under mpirun or torchrun --no-python.
  ddpdoctor smoke --hosts n100,n108 --baseline sound.json
      One new node beside an old one.)";

// Whether each stage is named.
std::function<bool(SmokeStage)> stages_in(const JobFlags& flags, const std::string& flag) {
  Strings known;
  for (const auto stage : all_values<SmokeStage>()) known.emplace_back(name_of(stage));
  Strings named;
  for (const auto& word : split(flags.at(flag), ',')) {
    const auto& name = named.emplace_back(lower_case(trim(word)));
    if (contains(known, name)) continue;
    const auto meant = closest_spelling(name, known);
    refuse(flag, word, meant ? fmt::format("did you mean {}?", *meant) : "expected some of " + join(known, ","));
  }
  return [named](SmokeStage stage) { return contains(named, name_of(stage)); };
}

Smoke read_smoke(const JobFlags& flags) {
  Smoke smoke;
  if (flags.contains("--budget")) smoke.budget = parse_seconds("--budget", flags.at("--budget"), limits::least_budget);
  if (flags.contains("--only")) std::erase_if(smoke.stages, std::not_fn(stages_in(flags, "--only")));
  if (flags.contains("--skip")) std::erase_if(smoke.stages, stages_in(flags, "--skip"));
  if (smoke.stages.empty()) throw UsageError("--skip leaves no stage to run");
  return smoke;
}

std::optional<Figures> read_baseline(const Arguments& arguments) {
  const auto path = arguments.value("--baseline");
  if (!path) return std::nullopt;
  if (!arguments.input.empty()) return decode<Figures>(arguments.input);
  try {
    return baseline_in(read_saved_text("--baseline", *path, largest_report, Clock::now() + arguments.timeout));
  } catch (const UnusableReport& error) {
    refuse("--baseline", *path, error.what());
  }
}

// Each task would replace the list with what it learnt by itself.
void require_one_group(const Placement& placement, const Launch& launch) {
  const auto* lone =
      first_where(launch.problems, [&](const LaunchProblem& each) { return each.setting == placement.launcher.rank; });
  if (lone != nullptr)
    throw UsageError(fmt::format("--good-hosts can't be written: {}. {}", lone->detail, lone->advice));
  if (launch.shares_a_terminal() && !launch.has_meeting_place()) {
    throw UsageError(
        fmt::format("--good-hosts can't be written: {} doesn't say where its tasks can meet. Give --master HOST",
                    placement.launcher.name));
  }
}

// A user's own list looks just like an earlier output, but then it has names that this run knows nothing of.
std::optional<std::string> foreign_host_in(const std::string& path, const Fitness& fitness, Duration timeout) {
  const auto watchdog = watch_file_system(timeout, "outputs");
  if (is_standard_output(path) || !SharedFile(path).is_unsigned()) return std::nullopt;
  for (const auto& name : split(read_file(path, 4 << 20).value_or(""), '\n')) {
    if (is_a_host(name) && !contains(fitness.good, name) && !contains(fitness.bad, name) &&
        !contains(fitness.undetermined, name))
      return name;
  }
  return std::nullopt;
}

class SmokeCommand final : public GroupCommand {
 public:
  explicit SmokeCommand(const Arguments& arguments) : GroupCommand(arguments), smoke_(read_smoke(arguments.flags)) {}

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = GroupCommand::options(environment, deadline);
    if (const auto placement = read_placement(own_variables(environment)); placement && arguments().has("--good-hosts"))
      require_one_group(*placement, options.launch);
    options.launch.smoke.emplace(smoke_).baseline = read_baseline(arguments());
    // Threads that wait for each other spin, which is many times slower on a busy node.
    if (smoke_.has(SmokeStage::train)) add_training({.threads = 1}, deadline, options);
    return options;
  }

  void lead(const Lead& lead) override {
    // Waiting for the absent, or starting again, leaves at least some of the budget.
    const auto budget = smoke_.budget;
    end_ = end_ ? std::max(*end_, Clock::now() + (budget / 4))
                : std::max(lead.start + budget, Clock::now() + (budget / 2));
    examine_devices(lead.inquiry, lead.facts);
    if (!lead.facts.exam.profiles.empty() && !lead.inquiry.is_disturbed()) run_smoke(lead, *end_);
  }

  void save(const Report& report, Presenter& presenter) const override {
    const auto path = arguments().value("--good-hosts");
    const auto fitness = report.diagnosis.fitness.value_or(Fitness{});
    if (const auto other = path ? foreign_host_in(*path, fitness, arguments().timeout) : std::nullopt) {
      return presenter.refuse(
          fmt::format("--good-hosts would overwrite {}, which lists {}, no node of this run. Remove that file first",
                      shown(*path), shown(*other)));
    }
    presenter.save("--good-hosts", [&] { return good_hosts_file(fitness); });
  }

  std::string input_for_remotes() const override {
    const auto baseline = read_baseline(arguments());
    return baseline ? encode(*baseline) : "";
  }

  bool tests_nodes() const override { return true; }

 private:
  Smoke smoke_;
  std::optional<Instant> end_;
};

}  // namespace

Command smoke_command() {
  return {.name = "smoke",
          .help = "Are these nodes fit for a job? Which one should I leave out?",
          .groups = {{"The test", FlagUse::doctor, smoke_flags},
                     ssh_group,
                     job_group,
                     torchrun_group,
                     doctor_group,
                     report_group,
                     formats_group,
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<SmokeCommand>};
}

}  // namespace ddpdoctor
