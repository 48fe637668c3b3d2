// One reader for each launcher, and what they share. Each starts from a Job with its surroundings entered and the
// launcher's flags still among its arguments. All throw UsageError.
#pragma once

#include "cli/job/job.h"

namespace ddpdoctor {

struct Reading {
  Instant deadline;
  std::function<int()> count_gpus;         // as the variables now are; it starts the driver
  std::optional<Instant> import_deadline;  // for loading PyTorch where nobody waits; none with --no-rehearsal
};

void read_torchrun_command(Job& job);
// The same launcher, for flags that were given to the doctor.
void rehearse_with_torchrun(const JobFlags& flags, JobCommand& command);
void read_python_command(Job& job, const JobFlags& doctors_flags);
void read_accelerate_command(Job& job, const Reading& reading);
void read_deepspeed_command(Job& job, const Reading& reading);

// accelerate hands over to DeepSpeed with `options`. Where that starts other hosts, they get `variables`.
void follow_deepspeed(Job& job, const Changes& options, Environment variables, const Reading& reading);
// On one of those hosts.
void take_place_in_fleet(Job& job, const Arguments& arguments, Instant deadline);

// DeepSpeed's files. What it would stumble over goes into the job's file problems.
std::vector<SlottedHost> read_deepspeed_hosts(const std::string& path, Job& job, Instant deadline);
// The shell commands that it makes of .deepspeed_env, but for the variables that are `overridden`.
std::string read_deepspeed_variables(Job& job, const Environment& overridden, Instant deadline);
// pdsh hands the script's arguments to a shell, and DeepSpeed quotes only those with a space.
void note_unquoted_arguments(Job& job, Instant deadline);
// DeepSpeed's ranks find modules in the working folder too.
std::string python_path_with(const std::string& folder);

// A launcher's flags, as its argparse takes them.
struct FlagSyntax {
  std::string_view launcher;
  std::string_view switches;
  std::string_view with_values;  // empty where any other flag takes one
  std::map<std::string, std::string> aliases;
  bool takes_dashes = false;  // as well as underscores; otherwise it takes abbreviations
};

// Moves them from the command's arguments to its options, and the word after them to its script.
void take_launcher_flags(const FlagSyntax& syntax, JobCommand& command);
// Takes -m and --no_python out of the options, since a rehearsal's script is a Python file.
void take_script(std::string_view launcher, Strings script, JobCommand& command);
// Nothing without the option.
std::optional<int> whole_number(const Changes& options, const std::string& flag, int least, int most);

// With Unix line ends and plain spaces. Notes an encoding that Python's open() would not undo.
std::string read_launcher_file(std::string_view title, const std::string& path, bool may_have_mark, Job& job,
                               Instant deadline);
bool is_regular_file(const std::string& path);

}  // namespace ddpdoctor
