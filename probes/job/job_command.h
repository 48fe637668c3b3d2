// The job's command, in the same terms for every launcher. Its arguments may hold secrets, so it never goes to a peer.
#pragma once

#include "facts/launch/launch.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(ScriptKind, none, file, module, program)

struct JobCommand {
  Tool tool = Tool::none;
  Strings wrapper;              // such as `uv run`, which gives the rest its variables and its folder
  bool installs_first = false;  // it would, and is kept from that
  std::string program;          // the launcher, or an interpreter
  bool is_interpreter = false;
  Strings python_flags;
  Strings launcher;  // what follows those to name it, such as "-m torch.distributed.run" or "launch"
  // The launcher's flags as a rehearsal passes them, with underscores. A switch has no value.
  Changes options;
  std::map<std::string, std::string> options_for;  // a setting's, where that has another name
  Changes launcher_variables;                      // as it would find those that the doctor has set for its ranks
  ScriptKind script_kind = ScriptKind::none;
  std::string script;
  Strings arguments;

  // From enter_surroundings().
  std::string folder;
  std::string python;  // empty, with no error, where that did not end in time
  std::string error;
  DDPDOCTOR_FIELDS(tool, wrapper, installs_first, program, is_interpreter, python_flags, launcher, options, options_for,
                   launcher_variables, script_kind, script, arguments, folder, python, error)

  // For a path that the job is given.
  std::string absolute(const std::string& path) const { return path.starts_with('/') ? path : folder + "/" + path; }
};

// Gives this process the variables that the wrapper would give the job, so that every probe sees them, and finds the
// program and its interpreter. Returns the names of the variables that changed.
Strings enter_surroundings(JobCommand& command, Instant deadline);

// As a shell would find it, without following links; empty if it wouldn't. It can block: call it in a child.
std::string find_program(const std::string& name, const Environment& environment, const std::string& folder);

}  // namespace ddpdoctor
