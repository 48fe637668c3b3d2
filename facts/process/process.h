// The processes of running jobs, as /proc shows them from outside.
#pragma once

#include <optional>

#include "system/fields.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

// One frame of a Python stack or traceback.
struct CodePlace {
  std::string file;
  int line = 0;
  std::string function;
  DDPDOCTOR_FIELDS(file, line, function)

  // "train.py:12 in main".
  std::string text() const;
  // Not Python's own, nor an installed package's.
  bool is_users() const;
  bool is_in_torch_distributed() const;
  auto operator<=>(const CodePlace&) const = default;
};

// A rank with its helpers, such as a DataLoader's workers, or a torchrun. Changes are over the time it was watched.
struct JobProcess {
  int pid = 0;
  std::string command;  // without the script's arguments
  bool is_launcher = false;
  bool is_orphan = false;
  std::string job;     // equal for the processes of one job
  std::string master;  // "host:port", where known
  // A launcher's count nodes.
  std::optional<int> rank;
  std::optional<int> world_size;
  std::optional<int> local_rank;
  std::optional<int> local_world_size;
  int workers = 0;  // that a launcher has now
  bool had_workers = false;
  Duration age{};

  bool is_stopped = false;
  std::optional<int> blocked_pid;  // its own or a helper's that was in uninterruptible sleep throughout
  std::string wait_channel;        // the kernel function in which that, or else its main thread, waits
  double cpus = 0;
  Bytes io = 0;
  std::uint64_t wakeups = 0;  // of its main thread

  bool has_group = false;  // a back end's threads run
  bool has_nccl = false;
  int connections = 0;               // over TCP
  std::optional<int> store_clients;  // where it serves the store; itself among them
  std::vector<CodePlace> stack;      // innermost first
  std::string stack_error;
  bool is_stack_denied = false;
  DDPDOCTOR_FIELDS(pid, command, is_launcher, is_orphan, job, master, rank, world_size, local_rank, local_world_size,
                   workers, had_workers, age, is_stopped, blocked_pid, wait_channel, cpus, io, wakeups, has_group,
                   has_nccl, connections, store_clients, stack, stack_error, is_stack_denied)
};

struct ProcessList {
  bool is_complete = false;  // false where /proc did not answer in time, or not all ranks could be read
  std::vector<JobProcess> processes;
  int in_other_containers = 0;
  bool has_py_spy = false;
  Duration watched{};
  DDPDOCTOR_FIELDS(is_complete, processes, in_other_containers, has_py_spy, watched)
};

// Whether what a peer sent is within the stated limits.
bool is_plausible_list(const ProcessList& list);

}  // namespace ddpdoctor
