#include "cli/job/job.h"

#include "cli/job/readers.h"
#include "cli/launcher_as_script.h"
#include "cluster/launch/url.h"
#include "facts/launch/job.h"
#include "system/containers.h"
#include "system/json.h"
#include "system/usage_error.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Job)

namespace {

// With --python, the doctor stands where the launcher stood.
JobCommand command_of_python(const Arguments& arguments) {
  JobCommand command{.program = arguments.job_flags.at("--python"), .is_interpreter = true};
  const auto& script = arguments.script;
  const bool is_module = arguments.other_flags.contains("--module");
  if (script.empty() || arguments.other_flags.contains("--no-python") || !(is_module || is_python_file(script.front())))
    return command;
  command.script_kind = is_module ? ScriptKind::module : ScriptKind::file;
  command.script = script.front();
  command.arguments.assign(script.begin() + 1, script.end());
  return command;
}

void rename_settings(const Job& job, Launch& launch) {
  const auto rename = [&](std::string& name) {
    if (job.names.contains(name)) name = job.names.at(name);
  };
  // A launcher may make one endpoint of its two settings.
  if (job.names.contains("--rdzv-endpoint") && launch.port.name == "--rdzv-endpoint")
    launch.port.name = "--master-port";
  for (auto* name :
       {&launch.index.name, &launch.count.name, &launch.host.name, &launch.port.name, &launch.rdzv_conf.name})
    rename(*name);
  for (auto& problem : launch.problems) rename(problem.setting);
}

}  // namespace

std::optional<Job> read_job(const Arguments& arguments) {
  // The others wait one timeout for this doctor, which has yet to look at its host.
  const Reading reading{
      Clock::now() + arguments.timeout / 2,
      [&] { return inspect_host(process_environment(), arguments.timeout / 3).gpus; },
      arguments.has("--no-rehearsal") ? std::nullopt : std::optional(Clock::now() + 3 * arguments.timeout)};
  if (arguments.place && !arguments.input.empty()) {
    auto job = decode<Job>(arguments.input).value();
    take_place_in_fleet(job, arguments, reading.deadline);
    return job;
  }
  const bool has_python = !value_of(arguments.job_flags, "--python").empty();
  if ((!arguments.job && !has_python) || (arguments.lists_hosts() && !arguments.place)) return std::nullopt;
  Job job{.command = arguments.job ? *arguments.job : command_of_python(arguments)};
  auto& command = job.command;
  job.set_by_command = those(enter_surroundings(command, reading.deadline),
                             [](const std::string& name) { return contains(reported_variables(), name); });
  if (command.is_interpreter && !command.launcher.empty() && command.launcher.front() != "-m")
    command.launcher.front() = command.absolute(command.launcher.front());
  if (command.tool == Tool::python) read_python_command(job, arguments.job_flags);
  if (command.tool == Tool::torchrun) read_torchrun_command(job);
  if (command.tool == Tool::accelerate) read_accelerate_command(job, reading);
  if (command.tool == Tool::deepspeed) read_deepspeed_command(job, reading);
  return job;
}

SessionOptions options_for_job(const Job& job, Arguments arguments, const Environment& environment, Instant deadline) {
  const auto meeting = parse_host_port(value_of(arguments.job_flags, "--master")).host;
  if (!job.fleet.empty()) arguments.job_flags.erase("--master");
  for (const auto& [flag, value] : job.flags) arguments.job_flags[flag] = value;
  arguments.other_flags.insert(job.other_flags.begin(), job.other_flags.end());
  arguments.style = job.style;
  auto options = options_from(arguments, environment, deadline);
  auto& launch = options.launch;
  auto& command = options.command = job.command;
  rename_settings(job, launch);
  if (!job.fleet.empty() && meeting != launch.host.value) launch.meeting_host = meeting;
  launch.tool = command.tool;
  launch.job_test = arguments.has("--no-rehearsal") ? JobTest::environment : JobTest::rehearsal;
  launch.installs_first = command.installs_first;
  launch.settings_file = job.settings_file;
  launch.set_by_command = job.set_by_command;
  append(launch.problems, job.problems);
  launch.file_problems = job.file_problems;
  if (command.tool <= Tool::python && launch.is_torchrun()) {
    arguments.job_flags.insert(arguments.other_flags.begin(), arguments.other_flags.end());
    rehearse_with_torchrun(arguments.job_flags, command);
  }
  // Only importing PyTorch tells which NCCL it loads. Otherwise the rehearsal's import will do.
  const bool may_use_nccl = demands_nccl(launch) || (leaves_choice(launch) && !options.host.cuda.gpus.empty());
  if (launch.python.empty() && (may_use_nccl || arguments.has("--train"))) launch.python = command.python;
  return options;
}

}  // namespace ddpdoctor
