// Which flag a word names. torchrun's flags are spelt just as its argparse takes them, so that a line which it would
// refuse doesn't pass here.
#pragma once

#include "cli/flags.h"

namespace ddpdoctor {

struct FoundFlag {
  const Flag* flag = nullptr;
  FlagUse use{};
  bool is_torchruns = false;
};

// `name` is as typed, without a value. Throws UsageError for one that names no flag, several, or a refused one.
FoundFlag find_flag(const Command& command, const std::string& name);

// Whether argparse takes this word for a flag, so that it can't be another flag's value.
bool looks_like_flag(std::string_view word);

// Whether torchrun could take this word for the start of several flags of its own.
bool is_ambiguous_to_torchrun(const std::string& word);

[[noreturn]] void refuse_unknown(std::string_view kind, const std::string& word, const std::vector<std::string>& known);

}  // namespace ddpdoctor
