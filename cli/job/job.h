// Reading the job's whole command. Each launcher has a reader, and all of them yield a Job.
#pragma once

#include "cli/group_command.h"

namespace ddpdoctor {

// A host of DeepSpeed's, and the GPUs that its ranks take.
struct SlottedHost {
  std::string name;
  std::string user;
  std::vector<int> slots;
  DDPDOCTOR_FIELDS(name, user, slots)
};

struct Job {
  JobCommand command;
  // What the launcher does, in the terms of read_launch().
  JobFlags flags;
  JobFlags other_flags;
  std::optional<Style> style;
  std::map<std::string, std::string> names;  // the launcher's own for those flags

  // These go into the Launch as they are.
  std::string settings_file;
  Strings set_by_command;
  std::vector<LaunchProblem> problems;
  std::vector<FileProblem> file_problems;

  // Where one machine starts the others. They get the rest of the Job from it.
  std::vector<SlottedHost> fleet;
  std::optional<JobHosts> hosts;
  DDPDOCTOR_FIELDS(command, flags, names, settings_file, problems, file_problems, fleet)
};

// Takes the wrappers, the interpreter and the launcher's name off the front. Nothing where the words lead to no
// launcher or interpreter that is known. It reads no file. Throws UsageError.
std::optional<JobCommand> split_command(const Strings& line);
// Throws UsageError for the doctor's flags that would say who meets whom a second time.
void refuse_flags_beside_launcher(const Arguments& arguments);

// Gives this process the variables that the job's ranks would have. Nothing without a command or --python, or where
// only the hosts that ssh starts will read it. Throws UsageError.
std::optional<Job> read_job(const Arguments& arguments);
// Throws UsageError.
SessionOptions options_for_job(const Job& job, Arguments arguments, const Environment& environment, Instant deadline);

}  // namespace ddpdoctor
