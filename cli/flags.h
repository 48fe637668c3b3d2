// Each command's flags and help text.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ddpdoctor {

struct Flag {
  std::string_view names;  // the first is the one that the rest of the program uses
  std::string_view value;  // empty for a switch
  std::string_view help;

  std::string name() const { return std::string(names.substr(0, names.find(','))); }
};

// job: read by read_launch(). ignored: torchrun's others, of which only the values are checked.
// refused: nccl-tests', with the reason for help.
enum class FlagUse : std::uint8_t { job, doctor, ignored, refused };

struct FlagGroup {
  std::string_view title;  // empty where help doesn't list it
  FlagUse use;
  std::span<const Flag> flags;
  bool is_torchruns = false;
};

struct Command {
  std::string_view name;
  std::string_view help;
  std::vector<FlagGroup> groups;  // where two have a short name, the earlier has it
  std::string_view examples;
  Flag operand;  // what it takes beside flags, if anything; it has no names

  // Those that help shows.
  std::vector<const Flag*> listed_flags() const;
  bool reads_files() const { return name == "explain" || name == "report"; }
};

constexpr std::string_view purpose =
    "Finds out why a distributed PyTorch job won't start or is slow: which host, why, and what fixes it.";
constexpr std::string_view exit_codes =
    "Exit codes: 0 passed, 1 found an error, 2 bad command line, 3 could not test what was asked.";

const std::vector<Command>& commands();

}  // namespace ddpdoctor
