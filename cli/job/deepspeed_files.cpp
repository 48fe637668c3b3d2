// DeepSpeed is stricter about its files than people are. They are read as they were meant, so that the hosts get
// tested, and the first line of each at which DeepSpeed would stop is noted.
#include <fmt/format.h>

#include "cli/job/readers.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/process/child.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void note_line(Job& job, const std::string& path, std::size_t index, std::string_view what, std::string advice) {
  if (std::ranges::count(job.file_problems, path, &FileProblem::path) > 0) return;
  job.file_problems.push_back({FileFlaw::misread, path,
                               fmt::format("has {} in line {}, which DeepSpeed rejects", what, index + 1),
                               std::move(advice)});
}

// "HOST slots=N" where the line starts so, since DeepSpeed reads no further. Otherwise empty.
std::string entry_in(const Strings& parts) {
  constexpr std::string_view key = "slots=";
  if (parts.size() < 2 || !parts[1].starts_with(key)) return "";
  const auto slots = parts[1].substr(0, parts[1].find_first_not_of("0123456789", key.size()));
  return slots.size() > key.size() ? parts[0] + " " + slots : "";
}

// As DeepSpeed quotes it, so that the shell makes the same of it.
std::string export_of(std::string_view name, std::string_view value) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(std::string_view("_@%+=:,./-"), c);
  };
  return fmt::format("export {0}={2}{1}{2}; ", name, value, std::ranges::all_of(value, is_plain) ? "" : "\"");
}

// Through a variable, and without the shell's own words, since the commands may hold secrets.
bool is_valid_shell(const std::string& commands, Instant deadline) {
  change_process_environment({{"DDPDOCTOR_SETUP", commands}});
  const auto answer =
      output_of({"bash", "-c", R"(printf %s "$DDPDOCTOR_SETUP" | bash -n 2> /dev/null || echo invalid)"}, deadline);
  change_process_environment({{"DDPDOCTOR_SETUP", std::nullopt}});
  return last_line(answer) != "invalid";
}

}  // namespace

std::vector<SlottedHost> read_deepspeed_hosts(const std::string& path, Job& job, Instant deadline) {
  constexpr std::string_view title = "DeepSpeed's host file";
  const auto lines = split(read_launcher_file(title, path, false, job, deadline), '\n');
  std::vector<SlottedHost> hosts;
  std::set<std::string> known;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto parts = words(lines[i]);
    if (parts.empty() || parts.front().starts_with('#')) continue;
    const auto entry = entry_in(parts);
    const auto listed =
        read_hosts(entry.empty() ? lines[i] : entry, fmt::format("{} {}, line {},", title, shown(path), i + 1));
    if (entry.empty() || listed.size() > 1)
      note_line(job, path, i, "a malformed entry", "Write each host in a line of its own, as in: node1 slots=8");
    for (const auto& host : listed) {
      if (!known.insert(host.name).second) {
        note_line(job, path, i, "a repeated host", "Name each host once, with all of its slots.");
        continue;
      }
      auto& slots = hosts.emplace_back(SlottedHost{host.name, host.user}).slots;
      for (int slot = 0; slot < host.slots.value_or(1); ++slot) slots.push_back(slot);
    }
    if (hosts.size() > limits::members)
      throw UsageError(fmt::format("{} {} names more than {} hosts", title, shown(path), limits::members));
  }
  if (hosts.empty()) throw UsageError(fmt::format("{} {} names no host", title, shown(path)));
  return hosts;
}

std::string read_deepspeed_variables(Job& job, const Environment& overridden, Instant deadline) {
  constexpr std::size_t most_bytes = 100 << 10;  // Linux takes no longer command from DeepSpeed either
  const auto environment = process_environment();
  const auto name = environment.contains("DS_ENV_FILE") ? environment.at("DS_ENV_FILE") : ".deepspeed_env";
  // The working folder's comes last, and wins.
  job.settings_file = job.command.absolute(name);
  std::map<std::string, std::size_t> places;
  Strings exports;
  for (const auto& path :
       {name.starts_with('/') ? name : value_of(environment, "HOME") + "/" + name, job.settings_file}) {
    if (!is_regular_file(path)) continue;
    auto lines = split(read_launcher_file("DeepSpeed's variables", path, false, job, deadline), '\n');
    if (lines.back().empty()) lines.pop_back();
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const auto line = trim(lines[i]);
      const auto equals = line.find('=');
      if (equals == std::string::npos || line.starts_with('#')) {
        note_line(job, path, i,
                  line.empty()            ? "a blank line"
                  : line.starts_with('#') ? "a comment"
                                          : "text that is not NAME=VALUE",
                  "Leave only lines of the form NAME=VALUE in it, with no blank line and no comment.");
        continue;
      }
      const auto variable = trim(line.substr(0, equals));
      if (overridden.contains(std::string(variable))) continue;
      const auto [place, is_new] = places.try_emplace(std::string(variable), exports.size());
      if (is_new) exports.emplace_back();
      exports[place->second] = export_of(variable, trim(line.substr(equals + 1)));
    }
  }
  auto commands = join(exports, "");
  if (commands.size() > most_bytes) throw UsageError(shown(name) + " sets more than 100 KiB of variables");
  if (is_valid_shell(commands, deadline)) return commands;
  job.file_problems.push_back({FileFlaw::misread, job.settings_file,
                               "has a value that the shell can't read once DeepSpeed has quoted it",
                               "Remove the quotes from that file, or from the one in your home folder."});
  return "";
}

void note_unquoted_arguments(Job& job, Instant deadline) {
  const auto plain = those(job.command.arguments, [](const std::string& word) { return !contains(word, ' '); });
  // In an array, the shell takes nothing but words.
  if (is_valid_shell(fmt::format("words=({}\n)", join(plain, " ")), deadline)) return;
  job.file_problems.push_back(
      {FileFlaw::misread, job.command.script,
       "has an argument with a quote or one of ( ) ; & | < >, which DeepSpeed hands to each host's shell as it is",
       "Take that character out, or quote the argument twice, as in \"'a(b)'\"."});
}

}  // namespace ddpdoctor
