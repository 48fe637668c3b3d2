// What a node has for the job: its interpreter, packages, script and the paths among its arguments.
#pragma once

#include <map>

#include "facts/process/process.h"

namespace ddpdoctor {

// What a flag's name says of the path that follows it.
DDPDOCTOR_ENUM(PathRole, unknown, input, output, secret)
PathRole role_of_flag(std::string_view flag);

// An argument of the script's. Any may be a secret, so one that is not known to be a path has only its mark.
struct PathView {
  std::string flag;  // empty for a positional one
  std::string path;
  bool exists = false;
  bool is_empty_folder = false;
  std::string mark;  // equal for equal arguments, and too short to give one away
  DDPDOCTOR_FIELDS(flag, path, exists, is_empty_folder, mark NOT_STORED)
};

// broken: its interpreter can't read or compile it.
DDPDOCTOR_ENUM(ScriptState, unknown, found, absent, broken)

// By normalised name.
using Packages = std::map<std::string, std::string>;

// From metadata and source, without importing or running any of it.
struct PythonView {
  std::string executable;
  std::string version;  // empty where the interpreter gave no answer
  std::string torch_version;
  std::string nccl_version;
  Packages packages;
  ScriptState script_state = ScriptState::unknown;
  std::string script_error;
  std::string script_hash;  // SHA-256
  Strings imported;         // the packages that the script imports
  Strings absent_modules;   // of those that it imports before it could have changed where Python looks
  DDPDOCTOR_FIELDS(executable, version, torch_version, nccl_version, packages, script_state, script_error, script_hash,
                   imported, absent_modules)
};

struct JobView {
  bool was_asked = false;
  std::string error;  // why the command or its interpreter can't be run
  std::string script;
  PythonView python;
  std::vector<PathView> paths;
  std::vector<JobProcess> other_ranks;
  std::string unfinished;  // what it was looking at when its time ran out
  DDPDOCTOR_FIELDS(was_asked, error, script, python, paths, other_ranks, unfinished)
};

struct JobViews {
  std::vector<JobView> members;  // without the packages below
  Packages everywhere;
  DDPDOCTOR_FIELDS(members, everywhere)

  // Keeps once what all have alike, which is nearly everything.
  static JobViews of(std::vector<JobView> members);
};

}  // namespace ddpdoctor
