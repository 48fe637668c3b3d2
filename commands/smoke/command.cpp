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
    {"--budget", "SECONDS", "The time limit for all the tests together (default: 60)"},
    {"--soak", "DURATION", "After the tests, keep links and devices under load for this long, such as 30m"},
    {"--only", "STAGES", "Run only these stages, out of check,links,compute,collective,train"},
    {"--skip", "STAGES", "Run all stages except these"},
    {"--baseline", "FILE", "Compare with a report that --json saved on healthy nodes", "baseline"},
    {"--tolerance", "PERCENT",
     "How much slower a node may be before it is an error (default: warn from 10, fail from 30)"},
    {"--min-link", "RATE", "The minimum bandwidth between any two nodes, such as 9Gbit/s or 1.1GB/s"},
    {"--min-busbw", "RATE", "The minimum bus bandwidth of the allreduce; a bare number is GB/s"},
    {"--group-size", "RANKS", "With more ranks than this, run the allreduce in overlapping groups (default: 1024)"},
});

constexpr std::string_view about =
    "Measures the links between the nodes and each node's CPU or GPUs, then runs an allreduce and a short training "
    "run.\n"
    "It names the nodes that are faulty, or slower than the others or than a saved baseline. Run it on idle nodes.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor smoke --hosts 'n[100-107]' --copy --good-hosts good.txt
      Test eight nodes from any machine that can ssh to them, and list the fit ones in good.txt.
  srun --nodes 8 --ntasks-per-node 1 ddpdoctor smoke --json healthy.json
      Test eight nodes under Slurm, and save the report. mpirun and torchrun --no-python work too.
  ddpdoctor smoke --hosts n100,n108 --baseline healthy.json
      Test the new node n108 against that report, with n100, which was fit in it, as its partner.
  ddpdoctor smoke --hosts 'n[100-107]' --tolerance 15 --soak 1h --bad-hosts bad.txt
      Burn the nodes in for an hour, and fail any that is more than 15% slower than the others.)";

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

Duration read_soak(const std::string& text) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  const auto digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto unit = lower_case(trim(text.substr(digits)));
  const auto* scale = first_where(units, [&](const auto& each) { return each.first == unit; });
  const double length = scale == nullptr ? 0 : parse_decimal(text.substr(0, digits)).value_or(0) * scale->second;
  if (length < 5 || length > 7 * 86400) refuse("--soak", text, "expected a time from 5s to 7d, such as 90s, 30m or 2h");
  return std::chrono::round<Duration>(std::chrono::duration<double>(length));
}

double read_tolerance(const std::string& text) {
  const auto percent = parse_decimal(text.ends_with('%') ? text.substr(0, text.size() - 1) : text).value_or(0);
  if (percent < 1 || percent > 99) refuse("--tolerance", text, "expected a percentage from 1 to 99");
  return percent / 100;
}

Smoke read_smoke(const JobFlags& flags) {
  Smoke smoke{.least_link = read_rate(flags, "--min-link"),
              .least_bus_bandwidth = read_rate(flags, "--min-busbw"),
              .group_size = read_count(flags, "--group-size", 2, limits::ranks, limits::ranks)};
  if (flags.contains("--tolerance")) smoke.tolerance = read_tolerance(flags.at("--tolerance"));
  if (flags.contains("--soak")) smoke.soak = read_soak(flags.at("--soak"));
  if (flags.contains("--budget")) smoke.budget = parse_seconds("--budget", flags.at("--budget"), limits::least_budget);
  if (flags.contains("--only")) std::erase_if(smoke.stages, std::not_fn(stages_in(flags, "--only")));
  if (flags.contains("--skip")) std::erase_if(smoke.stages, stages_in(flags, "--skip"));
  if (smoke.stages.empty()) throw UsageError("--skip leaves no stage to run");
  const auto require = [&](const std::string& flag, bool holds, std::string_view stages) {
    if (flags.contains(flag) && !holds) throw UsageError(fmt::format("{} needs the {} stage", flag, stages));
  };
  require("--min-link", smoke.has(SmokeStage::links), "links");
  require("--min-busbw", smoke.has(SmokeStage::collective), "collective");
  require("--soak", smoke.has(SmokeStage::links) || smoke.has(SmokeStage::compute), "links or the compute");
  return smoke;
}

std::optional<Baseline> read_baseline(const Arguments& arguments) {
  const auto path = arguments.value("--baseline");
  if (!path) return std::nullopt;
  if (!arguments.input.empty()) return decode<Baseline>(arguments.input);
  try {
    return baseline_in(read_saved_text("--baseline", *path, largest_report, Clock::now() + arguments.timeout));
  } catch (const UnusableReport& error) {
    refuse("--baseline", *path, error.what());
  }
}

// Each task would replace the list with what it learnt by itself.
void require_one_group(const Placement& placement, const Launch& launch, std::string_view flag) {
  const auto* lone =
      first_where(launch.problems, [&](const LaunchProblem& each) { return each.setting == placement.launcher.rank; });
  if (lone != nullptr) throw UsageError(fmt::format("{} can't be written: {}. {}", flag, lone->detail, lone->advice));
  if (launch.shares_a_terminal() && !launch.has_meeting_place()) {
    throw UsageError(fmt::format("{} can't be written: {} doesn't say where its tasks can meet. Give --master HOST",
                                 flag, placement.launcher.name));
  }
}

class SmokeCommand final : public GroupCommand {
 public:
  explicit SmokeCommand(const Arguments& arguments) : GroupCommand(arguments), smoke_(read_smoke(arguments.flags)) {}

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = GroupCommand::options(environment, deadline);
    const auto placement = read_placement(own_variables(environment));
    for (const auto& flag : host_lists_group.flags) {
      if (placement && arguments().has(flag.name())) require_one_group(*placement, options.launch, flag.name());
    }
    auto& smoke = options.launch.smoke.emplace(smoke_);
    if (auto baseline = read_baseline(arguments())) {
      smoke.baseline = std::move(baseline->figures);
      smoke.was_baseline_busy = baseline->was_busy;
      smoke.is_in_baseline =
          contains(baseline->good, options.launch.listed_as) || contains(baseline->good, options.host.hostname);
    }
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
    presenter.save("--bad-hosts", [&] { return bad_hosts_file(report.diagnosis); });
    if (const auto why = why_good_hosts_stay(arguments(), report.diagnosis); !why.empty()) return presenter.refuse(why);
    presenter.save("--good-hosts", [&] { return good_hosts_file(report.diagnosis.fitness.value_or(Fitness{})); });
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
          .about = about,
          .groups = {{"The test", FlagUse::doctor, smoke_flags},
                     host_lists_group,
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
