// The doctor's own reports quote errors that are over, or that nobody had. This finds them line by line, since one may
// be a file by itself or stand in the middle of a job's log, as after `ddpdoctor check && torchrun`.
#pragma once

#include "logs/prefilter.h"

namespace ddpdoctor {

class OwnOutput {
 public:
  // Each report has one of these in its first lines.
  static Strings keys();

  // Whether the line is part of one, and so none of the log's. It must get every line while one is under way.
  bool takes(const RawLine& line);
  bool is_under_way() const { return form_ != Form::none; }
  // Whether the lines so far were reports and nothing else.
  bool is_all() const { return has_seen_one_ && other_lines_ <= 0; }

 private:
  enum class Form : std::uint8_t { none, terminal, json, html, junit, markdown, script, csv };

  bool begins(std::string_view line);
  bool goes_on(std::string_view line);
  bool goes_on_in_markdown(std::string_view text);
  void end_terminal_report();

  Form form_ = Form::none;
  std::size_t margin_ = 0;  // the width of a launcher's prefix
  bool has_seen_one_ = false;
  bool took_last_ = false;
  bool follows_blank_ = false;
  bool is_in_fence_ = false;
  bool is_of_explain_ = false;
  std::int64_t other_lines_ = 0;
  std::optional<std::int64_t> other_lines_at_headline_;
};

}  // namespace ddpdoctor
