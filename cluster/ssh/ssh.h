#pragma once

// How the user's own ssh is called, and what its complaints mean.

#include "cluster/ssh/host_file.h"
#include "facts/launch/absence.h"
#include "system/process/child.h"

namespace ddpdoctor {

// For sh: runs the doctor at this program's own path, as on a shared file system, or else the one on the PATH.
std::string installed_doctor_script();

// It never prompts, and leaves the checking of host keys as the user has configured it.
Strings ssh_command(const ListedHost& host, const std::string& script, Duration patience);

// From what ssh wrote to standard error and how it ended, where no doctor spoke.
Absentee absentee_from(const ListedHost& host, const std::string& complaints, const Exit& how);
// Whether a server, such as a jump host, hung up because too many were logging in at once.
bool was_turned_away(const std::string& complaints);

// Set by the script below, to the LD_LIBRARY_PATH that the job would have.
constexpr std::string_view own_library_path = "DDPDOCTOR_LIBRARY_PATH";

// This program, its py-spy and the libraries that it is linked to, other than the C library's, for --copy.
struct Bundle {
  Channel::Frame bytes;
  // For sh: reads those bytes into a private folder, runs the doctor from there, and removes the folder.
  std::string script;
};

// Throws UsageError where a file can't be read.
Bundle own_bundle();

}  // namespace ddpdoctor
