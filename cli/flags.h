// What a command is, and the flags that commands share.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "system/environment.h"

namespace ddpdoctor {

enum class ExitCode : std::uint8_t {
  passed = 0,
  failed = 1,
  unusable = 2,
  incomplete = 3,
  stopped = 124,
  not_launched = 125
};

constexpr std::string_view output_file = "output";

struct Flag {
  std::string_view names;  // the first is the one that the rest of the program uses
  std::string_view value;  // empty for a switch
  std::string_view help;
  std::string_view file;  // where it names one: output_file, or what the input is called, which no output may replace

  bool accumulates = false;  // given again, it adds to its list

  std::string name() const { return std::string(names.substr(0, names.find(','))); }
};

// `run` lists these among flags of its own.
constexpr Flag token_flag{"--token", "TEXT",
                          "A shared secret that every node must have to join (default: $DDPDOCTOR_TOKEN)"};
constexpr Flag no_colour_flag{"--no-color", "", "Print without color (or set NO_COLOR)"};

// job: read by read_launch(). ignored: torchrun's others, of which only the values are checked.
// refused: nccl-tests', with the reason for help.
enum class FlagUse : std::uint8_t { job, doctor, ignored, refused };

struct FlagGroup {
  std::string_view title;  // empty where help doesn't list it
  FlagUse use;
  std::span<const Flag> flags;
  bool is_torchruns = false;
};

// Accepted, but left out of the help.
inline FlagGroup unlisted(FlagGroup group) {
  group.title = "";
  return group;
}

extern const FlagGroup job_group, torchrun_group, ignored_group, ssh_group, doctor_group;  // for a group of doctors
extern const FlagGroup reading_group;  // for a command that reads files
extern const FlagGroup report_group, formats_group;
extern const FlagGroup job_test_group;  // for a command that takes the job's

struct Arguments;
class GroupCommand;

struct Command {
  std::string_view name;
  std::string_view help;          // one line, for the list of commands
  std::string_view about;         // follows that line in its own help
  std::vector<FlagGroup> groups;  // where two have a short name, the earlier has it
  std::string_view examples;
  Flag operand;  // what it takes beside flags, if anything; it has no names
  // It has one of these two, which throw UsageError.
  ExitCode (*run_here)(const Arguments&, const Environment&) = nullptr;
  std::unique_ptr<GroupCommand> (*run_on_group)(const Arguments&) = nullptr;
  bool ignores_zero_timeout = false;
  bool takes_job = false;  // the job's whole command may follow its flags
  bool wraps_job = false;  // it launches that command, so it refuses none, and exits as the job does

  // Those that help shows.
  std::vector<const Flag*> listed_flags() const;
  bool reads_files() const { return !operand.file.empty(); }
};

constexpr std::string_view purpose =
    "Finds out why a distributed PyTorch job won't start, hangs, fails or is slow: which host, why, and how to fix it.";
constexpr std::string_view wrappers_exit_codes =
    "Exit codes: the job's own, or 125 if ddpdoctor did not launch the job, or 124 if ddpdoctor stopped it.";
constexpr std::string_view exit_codes =
    "Exit codes: 0 passed, 1 found an error, 2 bad command line, 3 could not test what was asked.";

}  // namespace ddpdoctor
