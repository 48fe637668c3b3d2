// What the lines of a log mean. `explain`, `check` and `train` share this one table.
#pragma once

#include <span>
#include <vector>

#include "diagnosis/catalogue.h"

namespace ddpdoctor {

enum class Role : std::uint8_t {
  harmless,
  cause,      // it says what is wrong
  suspect,    // it does so unless a cause or a rank's own exception accounts for it
  passing,    // a suspect, unless the job got past it
  warning,    // the job may run in spite of it
  ending,     // the job was ended from outside, which is the cause unless something failed before
  timeout,    // a rank waited in vain
  lost_peer,  // a rank's peer went away
  vague,      // an error that doesn't say why; with the code rank_exception, one that arises in the rank itself
  aftermath,  // what any failure leads to
  // The rest are clues, which the rules across ranks put together.
  exit,
  forced_exit,
  launcher,
  membership,
  announcement,
  nccl_detail,
  alarm,  // something failed. It counts only where nothing else did; with no fix, only if the job did not outlive it
  local_start,
  frame,
  traceback,
  ignored,
  chain,
  exception,
};

// In a wording, `...` is any text and {a|b} a choice. {name} is a value, of a kind that pattern.cpp lists: {rank}
// and {node} are the speaker's, {culprit} is a rank at fault, and {peer} an address at fault. White space may be a line
// break. A wording needs seven fixed characters in a row. Of two that overlap, the earlier in the table wins.
//
// `meaning` and `fix` may use the values; a part in [brackets] is left out where one of its values is absent.
struct LogRule {
  Role role;
  Code code{};
  std::vector<std::string_view> wordings;
  std::string_view meaning;
  std::string_view fix;
  std::vector<Code> alternatives;  // the likeliest first
  std::string_view tell_apart;
  bool blames_speaker = true;
};

std::span<const LogRule> log_rules();

// An uncaught Python exception that no other rule knows. Its values are {name} and {text}.
const LogRule& exception_rule();

// For a traceback whose end is not understood, and for a log's last words where they sound like a failure.
const LogRule& unknown_failure_rule();

}  // namespace ddpdoctor
