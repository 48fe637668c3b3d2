// The files that flags name, and the exit code.
#pragma once

#include "cli/arguments.h"
#include "report/terminal/terminal.h"
#include "system/files.h"
#include "system/process/watchdog.h"

namespace ddpdoctor {

ExitCode exit_code_for(const Diagnosis& diagnosis, bool strict);

struct Output {
  std::string flag;
  std::string path;
};
std::vector<Output> outputs_of(const Arguments& arguments);
// "-", or another name for the file that standard output was sent to.
bool is_standard_output(const std::string& path);
std::string write_failure(const std::string& path, int error);

// Whether one of them is standard output. Throws UsageError where one can't be written, or would destroy something.
bool check_output_files(const Arguments& arguments);
// It says why not, where it can't.
bool write_output(const std::string& path, std::string content, const Replacement& how);
std::string rendered(const Report& report, Format format);
inline constexpr auto host_list_flags = std::to_array<Flag>({
    {"--good-hosts", "FILE", "Write the names of the fit nodes, one per line; - is standard output", output_file},
    {"--bad-hosts", "FILE", "Write the names of the unfit nodes, each with a reason to give to scontrol", output_file},
});
inline constexpr FlagGroup host_lists_group{"Lists of nodes", FlagUse::doctor, host_list_flags};

// A user's own list looks just like an earlier output, but then it has names that this run knows nothing of. Empty
// where the file may be written.
std::string why_good_hosts_stay(const Arguments& arguments, const Diagnosis& diagnosis);

// Saves it, and shows it on `fd`.
ExitCode deliver(Report report, const Arguments& arguments, int fd, const TerminalStyle& style);

// Ends the process with a message unless it is fed within each `timeout`: a read from a dead mount has no deadline.
std::unique_ptr<Watchdog> watch_file_system(Duration timeout, std::string_view contents);

}  // namespace ddpdoctor
