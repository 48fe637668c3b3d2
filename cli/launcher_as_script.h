// Unless a command follows that the doctor can read (cli/job), it stands where torchrun stood, and the first word that
// is no flag is the job's script. If that word starts the job instead, the job's real settings lie behind it, unread.
#pragma once

#include "cli/arguments.h"

namespace ddpdoctor {

std::string program_name(std::string_view word);
bool is_python_file(std::string_view word);
bool is_interpreter(std::string_view word);
// Also as a module, or the file of one.
bool is_torchrun_word(std::string_view word);
// Whether this is a known launcher or wrapper, by its name or path.
bool starts_jobs(std::string_view word);

// Throws UsageError, with the line to use instead, where the script is the launch line of a known launcher or wrapper.
void refuse_launch_line(const Arguments& arguments);

// Notes a script that may be a launcher of some other kind. Throws UsageError where it stands for the job's command.
void note_doubtful_script(const Arguments& arguments, const Environment& environment, Launch& launch);

}  // namespace ddpdoctor
