#include "cli/console.h"

#include <sys/ioctl.h>

#include <utility>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/keyboard.h"
#include "system/printing.h"

namespace ddpdoctor {
namespace {

void show_progress(std::string text) { print(STDERR_FILENO, std::move(text), Printout::progress); }

}  // namespace

bool may_use_colour(const Arguments& arguments, const Environment& environment) {
  // mpirun gives each rank a terminal, wherever its own output goes.
  return !arguments.has("--no-color") && value_of(environment, "NO_COLOR").empty() &&
         value_of(environment, "TERM") != "dumb" && !environment.contains("OMPI_COMM_WORLD_RANK");
}

TerminalStyle style_for(int fd, bool colour_allowed, bool verbose) {
  constexpr std::size_t widest = 120;
  TerminalStyle style{.colour = colour_allowed && ::isatty(fd) != 0, .verbose = verbose, .width = widest};
  if (winsize size{}; ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    style.width = std::min<std::size_t>(size.ws_col, widest);
  }
  return style;
}

void Progress::waiting(const Roster& roster, Duration waited) {
  if (waited < 1s) return;
  auto line = waiting_line(roster);
  if (::isatty(STDERR_FILENO) == 0) {
    if (line != last_line_) show_progress(line + "\n");
    last_line_ = std::move(line);
    return;
  }
  const auto tail =
      fmt::format(" ({:.0f} s{})", seconds(waited), EnterKey::is_available() ? "; Enter ends the wait" : "");
  line.resize(std::min(line.size(), std::max(style_.width, tail.size() + 1) - tail.size() - 1));
  working(line + tail);
}

void Progress::working(std::string line) {
  if (::isatty(STDERR_FILENO) == 0) return;
  clear();
  // A line that wrapped could not be written over.
  line.resize(std::min(line.size(), style_.width - 1));
  last_line_ = std::move(line);
  line_is_open_ = true;
  show_progress(last_line_);
}

void Progress::going_on(const std::string& line) {
  if (::isatty(STDERR_FILENO) != 0) return working(line);
  if (!last_logged_) last_logged_ = Clock::now();
  if (since(*last_logged_) < 10s) return;
  last_logged_ = Clock::now();
  show_progress(line + "\n");
}

void Progress::so_far(const Findings& findings, const std::string& own_node) {
  Findings fresh;
  for (const auto& finding : findings) {
    if (!contains(shown_, finding.code)) fresh.push_back(finding);
  }
  if (fresh.empty()) return;
  for (const auto& finding : fresh) shown_.push_back(finding.code);
  clear();
  show_progress("So far, while waiting:\n" + terminal_findings(fresh, own_node, style_) + "\n");
}

void Progress::clear() {
  if (std::exchange(line_is_open_, false)) show_progress(fmt::format("\r{:{}}\r", "", last_line_.size()));
}

}  // namespace ddpdoctor
