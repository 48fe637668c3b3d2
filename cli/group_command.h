#pragma once

#include "cli/options.h"
#include "cli/presenter.h"
#include "cluster/ssh/host_file.h"

namespace ddpdoctor {

// Hosts that the job's own command names, and starts over ssh.
struct JobHosts {
  std::vector<ListedHost> hosts;
  Port port = 0;
  Strings variables;  // "NAME=value", of all that it passes on
  std::string folder;
};

// What a command does on a group of doctors. Meeting, ssh, judging and the shared outputs are done for it.
class GroupCommand {
 public:
  // It reads its own flags here, which last as long as it does. Throws UsageError.
  explicit GroupCommand(const Arguments& arguments) : arguments_(arguments) {}
  virtual ~GroupCommand() = default;

  // Before all else, wherever it runs. It may run programs and change this process's variables. Throws UsageError.
  virtual void prepare() {}
  // On each node, before it joins: what it is asked to do. Throws UsageError.
  virtual SessionOptions options(const Environment& environment, Instant deadline) const {
    return options_from(arguments_, environment, deadline);
  }
  // On the coordinator.
  virtual void lead(const Lead& lead) = 0;

  // Where the results are shown.
  virtual void show_progress(const RunFacts& facts, Presenter& presenter);
  virtual void save(const Report& /*report*/, Presenter& /*presenter*/) const {}
  virtual void show(const Report& report, const std::string& own_node, Presenter& presenter);

  // With --hosts: what the remote doctors need from files that only this machine may have. Throws UsageError.
  virtual std::string input_for_remotes() const { return ""; }
  // In place of --hosts.
  virtual std::optional<JobHosts> job_hosts() const { return std::nullopt; }
  // Whether it sorts nodes into good and bad, rather than judging a job, and so can do without any of them.
  virtual bool tests_nodes() const { return false; }

  const Arguments& arguments() const { return arguments_; }

 private:
  const Arguments& arguments_;
};

// For Command::run_on_group.
template <class Kind>
std::unique_ptr<GroupCommand> on_group(const Arguments& arguments) {
  return std::make_unique<Kind>(arguments);
}

// Each throws UsageError before anything is sent. The first runs this process as one member of the group.
ExitCode run_as_member(GroupCommand& command, const Environment& environment);
// Starts the members over ssh, and shows what they found. `words` is the command line.
ExitCode ssh_start(GroupCommand& command, const Strings& words, const Environment& environment);
// Runs as a member that ssh_start() has started.
ExitCode remote_member(const std::vector<Command>& commands);

}  // namespace ddpdoctor
