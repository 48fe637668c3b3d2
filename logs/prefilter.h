// Passes on only the lines that have a literal of the filter's, and those around them. This is where the speed is.
#pragma once

#include <algorithm>
#include <functional>

#include "logs/plain_text.h"
#include "system/text/literal_filter.h"

namespace ddpdoctor {

struct RawLine {
  std::uint64_t number = 0;
  std::string_view text;      // a progress bar's states, and the parts of a very long line, come one by one
  bool follows_gap = false;   // lines were left out before it
  bool follows_part = false;  // it goes on where a part ended
};

class Prefilter {
 public:
  Prefilter(const LiteralFilter& filter, std::function<void(const RawLine&)> on_line)
      : filter_(filter), on_line_(std::move(on_line)) {}

  void feed(std::string_view piece);
  // For `on_line` to call: the next line is wanted too, whatever it holds.
  void pass_next() { lines_to_pass_ = std::max(lines_to_pass_, 2); }
  // Passes on the last lines too, and returns the number of the last that is not blank.
  std::uint64_t finish();

 private:
  void filter_lines(bool is_all);
  // False where its end has yet to come.
  bool pass_line(bool is_all);
  void skip_to(std::size_t position);
  std::size_t start_of_context(std::size_t position) const;

  const LiteralFilter& filter_;
  std::function<void(const RawLine&)> on_line_;
  EscapeStripper stripper_;
  std::string text_;
  std::size_t done_ = 0;     // all before it was passed on or left out
  int lines_to_pass_ = 256;  // whatever they hold. A log's first lines tell who writes to it
  RawLine next_{.number = 1};
};

}  // namespace ddpdoctor
