// Refuses, before the run, any output that would destroy something. A flag that lacks its value takes the next word,
// which is usually the user's script or log.
#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "cli/output_files.h"
#include "report/formats.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

namespace fs = std::filesystem;

struct Input {
  std::string what;
  std::string path;
};

std::vector<Input> inputs_of(const Arguments& arguments) {
  std::vector<Input> inputs{{"standard input", "/dev/stdin"}, {"standard error's file", "/dev/stderr"}};
  const auto add = [&](std::string_view kind, const std::optional<std::string>& path) {
    if (path) inputs.push_back({fmt::format("the {} {}", kind, shown(*path)), *path});
  };
  const auto& command = *arguments.command;
  for (const auto& path : command.reads_files() ? arguments.operands : Strings{}) add(command.operand.file, path);
  for (const auto* flag : command.listed_flags()) {
    if (!flag->file.empty() && flag->file != output_file) add(flag->file, arguments.value(flag->name()));
  }
  return inputs;
}

fs::path real_path(const std::string& path) {
  std::error_code unresolved;
  const auto real = fs::weakly_canonical(fs::absolute(link_target(path), unresolved), unresolved);
  return unresolved ? fs::path(path) : real;
}

bool is_within(const std::string& file, const std::string& folder) {
  const auto [inner, outer] = std::pair(real_path(file), real_path(folder));
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

void require_expendable(const Output& output, const std::vector<Input>& inputs) {
  constexpr std::size_t enough_to_tell = 4 << 20;
  const auto& [flag, path] = output;
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) return;
  const bool is_empty = fs::is_empty(path, absent);
  for (const auto& input : inputs) {
    // A log that is empty now may be one that a job has just opened.
    const bool is_among_them = is_empty && fs::is_directory(input.path, absent) && is_within(path, input.path);
    if (is_among_them || fs::equivalent(input.path, path, absent))
      throw UsageError(fmt::format("{} would overwrite {}{}", flag, is_among_them ? "a file of " : "", input.what));
  }
  if (is_empty || is_earlier_output(flag.substr(2), read_file(path, enough_to_tell).value_or(""))) return;
  throw UsageError(
      fmt::format("{0} would overwrite {1}, which is not an earlier output of {0}. Give {0} a file name of its own, or "
                  "remove that file first",
                  flag, shown(path)));
}

}  // namespace

bool check_output_files(const Arguments& arguments) {
  const auto outputs = outputs_of(arguments);
  if (outputs.empty()) return false;
  const auto watchdog = watch_file_system(arguments.timeout, "outputs");
  const auto inputs = inputs_of(arguments);
  std::map<std::string, std::string> flags;
  for (const auto& output : outputs) {
    const auto& [flag, path] = output;
    const bool is_printed = is_standard_output(path);
    if (!is_printed) {
      if (const int error = check_writable(path); error != 0) throw UsageError(write_failure(path, error));
      require_expendable(output, inputs);
    }
    const auto [earlier, is_new] = flags.emplace(is_printed ? "-" : real_path(path).string(), flag);
    if (!is_new) throw UsageError(fmt::format("{} and {} name the same file", earlier->second, flag));
  }
  return flags.contains("-");
}

}  // namespace ddpdoctor
