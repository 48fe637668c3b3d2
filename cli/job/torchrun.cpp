#include "cluster/launch/torchrun.h"

#include <fmt/format.h>

#include "cli/job/readers.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

// Every version of torchrun takes underscores.
Changes options_among(const JobFlags& flags, std::initializer_list<FlagGroup> groups) {
  Changes options;
  for (const auto& group : groups) {
    for (const auto& flag : group.flags) {
      auto name = flag.name();
      if (!flags.contains(name)) continue;
      const auto value = flag.value.empty() ? std::nullopt : std::optional(flags.at(name));
      std::replace(name.begin() + 2, name.end(), '-', '_');
      options[name] = value;
    }
  }
  return options;
}

// A rehearsal has its own id, runs once, and needs all output.
void drop_for_rehearsal(Changes& options) {
  for (const auto& flag :
       words("--rdzv_id --max_restarts --log_dir --logs_specs --redirects --tee --local_ranks_filter "
             "--run_path --module --no_python")) {
    options.erase(flag);
  }
}

constexpr auto old_launcher_flags = std::to_array<Flag>({{"--use-env"}});
constexpr FlagGroup old_launcher_group{"", FlagUse::ignored, old_launcher_flags, true};

}  // namespace

void read_torchrun_command(Job& job) {
  auto& command = job.command;
  Command torchrun{.name = "torchrun", .groups = {torchrun_group, ignored_group}};
  const auto name = command.launcher.empty() ? "" : command.launcher.back();
  if (name.ends_with("launch") || name.ends_with("launch.py")) torchrun.groups.push_back(old_launcher_group);
  auto line = command.arguments;
  line.insert(line.begin(), "torchrun");
  Arguments parsed;
  try {
    parsed = parse_arguments({torchrun}, line);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("in torchrun's flags (the doctor's own go before it): {}", error.what()));
  }
  job.style = Style::torchrun;
  job.flags = parsed.job_flags;
  job.other_flags = parsed.other_flags;
  auto flags = job.flags;
  flags.insert(job.other_flags.begin(), job.other_flags.end());
  command.options = options_among(flags, {torchrun_group, ignored_group, old_launcher_group});
  const auto environment = process_environment();
  Launch unused;
  const Settings settings(flags, environment, unused);
  for (const auto& [flag, option] : {std::pair{"--module", "--module"}, {"--no-python", "--no_python"}}) {
    if (is_switched_on(settings, flag)) command.options.try_emplace(option);
    if (is_switched_on(settings, "--run-path")) command.options.erase(option);
  }
  take_script("torchrun", parsed.script, command);
  drop_for_rehearsal(command.options);
}

void rehearse_with_torchrun(const JobFlags& flags, JobCommand& command) {
  command.launcher = {"-m", "torch.distributed.run"};
  command.options = options_among(flags, {torchrun_group, ignored_group});
  drop_for_rehearsal(command.options);
}

}  // namespace ddpdoctor
