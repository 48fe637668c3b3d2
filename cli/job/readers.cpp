#include "cli/job/readers.h"

#include <filesystem>

#include <fmt/format.h>

#include "cli/flag_spelling.h"
#include "cli/launcher_as_script.h"
#include "cluster/launch/python_text.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/text/saved_text.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

std::string full_flag(const FlagSyntax& syntax, std::string name) {
  if (syntax.aliases.contains(name)) return syntax.aliases.at(name);
  auto known = words(syntax.switches);
  append(known, words(syntax.with_values));
  if (syntax.takes_dashes && name.starts_with("--")) {
    std::replace(name.begin() + 2, name.end(), '-', '_');
    return name;
  }
  if (contains(known, name)) return name;
  const auto meant = those(known, [&](const std::string& each) { return name.size() > 2 && each.starts_with(name); });
  if (meant.size() != 1) refuse_unknown(fmt::format("{} flag", syntax.launcher), name, known);
  return meant.front();
}

}  // namespace

void take_launcher_flags(const FlagSyntax& syntax, JobCommand& command) {
  const auto line = command.arguments;
  auto word = line.begin();
  for (; word != line.end() && *word != "--" && looks_like_flag(word->substr(0, word->find('='))); ++word) {
    const bool is_short = !word->starts_with("--");
    const auto end = std::min(is_short ? 2 : word->find('='), word->size());
    const auto flag = full_flag(syntax, word->substr(0, end));
    auto& value = command.options[flag];
    if (contains(words(syntax.switches), flag)) {
      if (end < word->size()) throw UsageError(fmt::format("{}'s {} takes no value", syntax.launcher, flag));
    } else if (end < word->size()) {
      value = word->substr((*word)[end] == '=' ? end + 1 : end);
    } else if (word + 1 == line.end() || looks_like_flag(word[1]) ||
               (syntax.with_values.empty() && is_python_file(word[1]))) {
      throw UsageError(
          fmt::format("{}'s {} needs a value, or is a flag that the doctor doesn't know. The doctor's own "
                      "flags go before the command",
                      syntax.launcher, shown(flag)));
    } else {
      value = *++word;
    }
  }
  if (word != line.end() && *word == "--") ++word;
  take_script(syntax.launcher, {word, line.end()}, command);
}

void take_script(std::string_view launcher, Strings script, JobCommand& command) {
  if (script.empty()) throw UsageError(fmt::format("the {} command names no script", launcher));
  const bool is_module = command.options.erase("--module") > 0;
  const bool is_program = command.options.erase("--no_python") > 0;
  if (is_module && is_program) throw UsageError(fmt::format("{} can't run a module with --no_python", launcher));
  if (is_program && starts_jobs(script.front())) {
    throw UsageError(fmt::format(
        "ddpdoctor can't see what {} runs. Run ddpdoctor inside it instead, directly before the launcher's command",
        shown(script.front())));
  }
  command.script_kind = is_module ? ScriptKind::module : is_program ? ScriptKind::program : ScriptKind::file;
  command.script = script.front();
  command.arguments.assign(script.begin() + 1, script.end());
}

std::optional<int> whole_number(const Changes& options, const std::string& flag, int least, int most) {
  if (!options.contains(flag)) return std::nullopt;
  const auto text = options.at(flag).value_or("");
  const auto number = python_int(text);
  if (!number || *number < least || *number > most)
    refuse(flag, text, fmt::format("expected a whole number from {} to {}", least, most));
  return static_cast<int>(*number);
}

std::string read_launcher_file(std::string_view title, const std::string& path, bool may_have_mark, Job& job,
                               Instant deadline) {
  auto text = with_plain_spacing(read_saved_text(title, path, limits::launcher_file, deadline));
  const auto start = read_file(path, 3).value_or("");
  const bool is_utf16 = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  if (is_utf16 || (!may_have_mark && start == "\xEF\xBB\xBF")) {
    job.file_problems.push_back({FileFlaw::misread, path,
                                 fmt::format("{}, which the launcher can't read",
                                             is_utf16 ? "is saved as UTF-16" : "starts with a byte-order mark"),
                                 "Save it as UTF-8, without a byte-order mark."});
  }
  return text;
}

bool is_regular_file(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown);
}

}  // namespace ddpdoctor
