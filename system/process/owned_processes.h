// Programs that start others, in sessions of their own, and must leave none behind. For use in a Child.
#pragma once

#include <set>

#include "system/environment.h"
#include "system/process/child.h"

namespace ddpdoctor {

// This process takes over whatever its programs orphan, and kills all of them when this is dropped.
class OwnedProcesses {
 public:
  OwnedProcesses();
  OwnedProcesses(const OwnedProcesses&) = delete;
  OwnedProcesses& operator=(const OwnedProcesses&) = delete;
  ~OwnedProcesses();

  // It shares this process's output, and says there if it can't be run.
  void start(const Strings& command, const Changes& variables);
  // Without waiting: the first that has failed, or once all have succeeded, the last.
  std::optional<Exit> outcome();

 private:
  std::set<pid_t> running_;
  std::optional<Exit> last_;
};

}  // namespace ddpdoctor
