#pragma once

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "cli/shared_file.h"
#include "session/session.h"

namespace ddpdoctor {

// What one doctor, or the starter of many, shows and saves.
class Presenter {
 public:
  // Throws UsageError where an output file can't be written.
  Presenter(GroupCommand& command, const Environment& environment);

  // For a member of the group. Where a launcher gathers the output of several, only one speaks.
  Observer observer(const Host& host, const Launch& launch);
  ExitCode exit_code() const { return exit_code_; }

  // For the command.
  int report_fd() const { return report_fd_; }
  TerminalStyle style(int fd) const { return style_for(fd, colour_, arguments_.has("--verbose")); }
  Progress& progress() { return progress_; }
  // To the file that the flag names, if it was given and is this doctor's to write.
  void save(const std::string& flag, const std::function<std::string()>& content);
  // Says why an output is not written.
  void refuse(const std::string& why);

 private:
  void conclude(const RunFacts& facts, Position self);

  GroupCommand& command_;
  const Arguments& arguments_;
  bool colour_;
  int report_fd_;
  Progress progress_;

  std::map<std::string, SharedFile> files_;  // by path
  bool may_save_ = true;
  bool speaks_ = true;
  Backing backing_;
  ExitCode exit_code_ = ExitCode::incomplete;
};

// Whether this member tells how the run ended: the coordinator, or if that has gone, the first who has not.
bool is_spokesman(const RunFacts& facts, Position self);

}  // namespace ddpdoctor
