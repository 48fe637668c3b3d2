#pragma once

#include "cli/arguments.h"
#include "report/terminal/terminal.h"

namespace ddpdoctor {

bool may_use_colour(const Arguments& arguments, const Environment& environment);
// How text should look on this descriptor.
TerminalStyle style_for(int fd, bool colour_allowed, bool verbose);

// What is shown on standard error while the doctor waits for peers or measures.
class Progress {
 public:
  explicit Progress(const TerminalStyle& style) : style_(style) {}

  void waiting(const Roster& roster, Duration waited);
  // On a terminal only.
  void working(std::string line);
  // The same, but a log gets a line now and then too.
  void going_on(const std::string& line);
  // Shows findings that haven't been shown yet.
  void so_far(const Findings& findings, const std::string& own_node);
  void clear();

 private:
  TerminalStyle style_;
  std::string last_line_;
  bool line_is_open_ = false;
  std::optional<Instant> last_logged_;
  std::vector<Code> shown_;
};

}  // namespace ddpdoctor
