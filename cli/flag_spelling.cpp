#include "cli/flag_spelling.h"

#include <algorithm>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/text/phrases.h"
#include "system/text/text.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

std::string with_separator(std::string name, char separator) {
  const auto start = name.begin() + static_cast<std::ptrdiff_t>(std::min<std::size_t>(2, name.size()));
  std::replace_if(start, name.end(), [](char c) { return c == '-' || c == '_'; }, separator);
  return name;
}

FoundFlag flag_named(const Command& command, const std::string& name) {
  for (const auto& group : command.groups) {
    const auto* found =
        first_where(group.flags, [&](const Flag& flag) { return contains(split(flag.names, ','), name); });
    if (found != nullptr) return {found, group.use, group.is_torchruns};
  }
  return {};
}

// Each of torchrun's flags has one spelling with dashes and one with underscores, and argparse counts both.
Strings spellings_from(const Command& command, const std::string& start) {
  Strings spellings;
  for (const auto& group : command.groups) {
    for (const auto& flag : group.is_torchruns ? group.flags : std::span<const Flag>{}) {
      for (const char separator : {'-', '_'}) {
        const auto spelling = with_separator(flag.name(), separator);
        if (spelling == start) return {spelling};
        if (start.starts_with("--") && spelling.starts_with(start)) add_unique(spellings, spelling);
      }
    }
  }
  return spellings;
}

[[noreturn]] void refuse_nccl_tests_flag(const Flag& flag) {
  const auto names = split(flag.names, ',');
  throw UsageError(fmt::format("nccl-tests' {} ({}) is not supported{}{}", names.back(),
                               with_separator(names.front(), '_'), flag.help.empty() ? "" : ": ", flag.help));
}

[[noreturn]] void refuse_unknown_flag(const Command& command, const std::string& name) {
  if (with_separator(name, '-') == "--use-env")
    throw UsageError(name + " is a flag of torch.distributed.launch, and torchrun refuses it; leave it out");
  Strings known{"--help"};
  for (const auto& group : command.groups) {
    for (const auto& flag : group.flags) append(known, split(flag.names, ','));
  }
  std::erase_if(known, [](const std::string& each) { return !each.starts_with("--"); });
  refuse_unknown("flag", name, known);
}

}  // namespace

FoundFlag find_flag(const Command& command, const std::string& name) {
  const auto named = flag_named(command, with_separator(name, '-'));
  if (named.use == FlagUse::refused) refuse_nccl_tests_flag(*named.flag);
  if (named.flag != nullptr && (!named.is_torchruns || !name.starts_with("--"))) return named;
  const auto spellings = spellings_from(command, name);
  if (spellings.empty()) refuse_unknown_flag(command, name);
  if (spellings.size() > 1)
    throw UsageError(fmt::format("{} is ambiguous to torchrun: it could be {}", shown(name), list_of(spellings)));
  return flag_named(command, with_separator(spellings.front(), '-'));
}

bool looks_like_flag(std::string_view word) {
  if (!word.starts_with('-') || word.size() == 1 || contains(word, ' ')) return false;
  const auto parts = split(word.substr(1), '.');
  const bool is_number = parts.size() <= 2 && all_digits(parts.back()) && (parts[0].empty() || all_digits(parts[0]));
  return !is_number;
}

bool is_ambiguous_to_torchrun(const std::string& word) {
  return word != "--" &&
         spellings_from({.groups = {torchrun_group, ignored_group}}, word.substr(0, word.find('='))).size() > 1;
}

void refuse_unknown(std::string_view kind, const std::string& word, const Strings& known) {
  const auto meant = closest_spelling(word, known);
  throw UsageError(fmt::format("unknown {} {}; {}", kind, shown(word),
                               meant ? fmt::format("did you mean {}?", *meant) : "see --help"));
}

}  // namespace ddpdoctor
