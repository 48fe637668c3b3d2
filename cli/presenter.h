#pragma once

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "cli/shared_file.h"
#include "report/terminal/bench_table.h"
#include "session/session.h"

namespace ddpdoctor {

// What one doctor, or the starter of many, shows and saves.
class Presenter {
 public:
  // Throws UsageError where an output file can't be written.
  Presenter(const Arguments& arguments, const Environment& environment);

  // For a member of the group. Where a launcher gathers the output of several, only one speaks.
  CheckObserver observer(const Host& host, const Launch& launch);
  ExitCode exit_code() const { return exit_code_; }

 private:
  void save(const std::string& path, std::string content, const Backing& backing);
  bool may_list_hosts_in(const std::string& path, const Fitness& fitness);
  void show_rows(const RunFacts& facts);
  void conclude(const RunFacts& facts, Position self, bool speaks);

  const Arguments& arguments_;
  bool colour_;
  int report_fd_;
  Progress progress_;
  BenchTable table_;
  std::map<std::string, SharedFile> files_;  // by path
  bool may_save_ = true;
  ExitCode exit_code_ = ExitCode::incomplete;
};

// Whether this member tells how the run ended: the coordinator, or if that has gone, the first who has not.
bool is_spokesman(const RunFacts& facts, Position self);

}  // namespace ddpdoctor
