// What the rules across ranks put together.
#include "diagnosis/wordings/rows.h"

namespace ddpdoctor {

// clang-format off
Rows clue_rows() {
  using enum Code;
  using enum Role;
  return {
  {Role::exit, {}, {"time : {time} host : {node} rank : {rank} (local_rank: {local}) exitcode : {status} (pid: {pid})",
    "host : {node} rank : {rank} (local_rank: {local}) exitcode : {status} (pid: {pid})",
    "rank{ |}: {rank} (local_rank: {local}) exitcode{ |}: {status} (pid: {pid})",
    "failed (exitcode: {status}) local_rank: {local} (pid: {pid})", "exitcode{ |}: {status} (pid: {pid})", "exits with return code = {status}",
    "process {local} terminated with signal {status}", "process {local} terminated with exit code {status}",
    "Child process with PID {pid} terminated with code {status}", "died with <Signals.{status}:",
    "srun: error: {node}: task {task}: Exited with exit code {status}", "srun: error: {word}: tasks {word} Exited with exit code {status}",
    "srun: error: {node}: task {task}: {status}", "srun: error: {node}: tasks {word} {status}",
    "noticed that process rank {rank} with PID {#} on node {node} exited on signal {signal}",
    "died, exit code: {status}", "WITH THE EXIT STRING: {status}", ": line {#}: {pid} {status:Killed|Bus|Segmentation|Illegal}",
    "{status:Bus|Segmentation} {error|fault} (core dumped)",
    "Process name: [[{#},{#}],{rank}] Exit code: {status}"}},
  {forced_exit, {}, {"Unable to shutdown process {pid} via"}},
  {launcher, {}, {"torch{/|.}distributed{/|.}{run|elastic}", "Setting OMP_NUM_THREADS environment variable"}},
  {membership, {}, {"rank {rank} n{r|R}anks {world} cudaDev", "Rank {rank} is connected to {peers} peer ranks",
    "All distributed processes registered. Starting with {world} processes"}},
  {announcement, {}, {"GLOBAL_RANK: {rank}, MEMBER: {#}/{world}"}},
  {nccl_detail, {}, {"NCCL version {version}+cuda", "Bootstrap{ |}: Using {[0]|}{interface}:{address}<", "Using network {transport}",
    "NET/Socket : Using [0]{interface}:{address}<", "NCCL INFO NET/{transport:IB} : Using", "NCCL_IB_DISABLE set by environment to {name}"}},
  {resumed, {}, {"{esumed|esuming} from ", "{esumed|esuming} training from", "Restored all states from the checkpoint"}},
  {farewell, {}, {"destroy_process_group() was not called before program exit", "process group has NOT been destroyed before we destruct"}},
  {activity, {}, {}},
  {Role::alarm, {}, {"(core dumped)", "Segmentation fault", "Segmentation Fault", "{^}Aborted {^}", ": line {#}: {#} {Aborted|Terminated|Floating|Trace}",
    "Illegal instruction", "Floating point exception", "Bus error", "Fatal Python error", "terminate called ", "double free or corruption",
    "free(): {invalid|double}", "malloc(): ", "munmap_chunk(): ", "corrupted {size vs.|double-linked}", "stack smashing detected",
    "buffer overflow detected", "Assertion `...' failed", "Check failed: ", "panicked at ", "LLVM ERROR", "{C|c}aught signal {#}",
    "Process received signal", "{SIGSEGV|SIGABRT} received", "MPI_ABORT was invoked", "called MPI_Abort", "Sanitizer: "}, "",
   "A process crashed. Read what comes before that line, run with PYTHONFAULTHANDLER=1 to see where[{!dmesg}, and give `ddpdoctor explain` "
   "that node's dmesg output too]."},
  {Role::alarm, {}, {"State: {FAILED|NODE_FAIL|BOOT_FAIL|DEADLINE|PREEMPTED|CANCELLED} (exit code"}, "",
   "The scheduler says that the job did not finish. Run `ddpdoctor explain` again with the ranks' own output, and run sacct to see how "
   "each step ended."},
  {Role::alarm, {}, {"Status: Failed", "Reason: Evicted", "{#}/{#} Evicted ", "Exit Code: {1|2|3|4|5|6|7|8|9}", "Job entrypoint command failed", "process to finish... (failed"}, "",
   "This only says that the job failed. Run `ddpdoctor explain` again with the ranks' own output, from `kubectl logs --previous` or `ray "
   "job logs`."},
  {Role::alarm, {}, {"amdgpu...{page fault|GPU reset begin|GPU hang|timeout, signaled|uncorrectable}", "Kernel panic", "soft lockup - CPU",
    "blocked for more than {#} seconds", "[Hardware Error]", "general protection fault", "I/O error, dev"}, "",
   "The node's kernel reports a fault. Check whether the job ran there at that time, and run `ddpdoctor smoke` on it."},
  {Role::alarm, {}, {"No space left on device", "Disk quota exceeded", "Input/output error", "Stale file handle", "Cannot allocate memory",
    "error while loading shared libraries", "symbol lookup error", ": command not found", "CrashLoopBackOff", "BackoffLimitExceeded",
    " - ERROR - ", "ERROR | ", "ERROR:root:", "CRITICAL{:| }", "FATAL ERROR", "{F|f}atal error", "{^}fatal: ", "UCX ERROR",
    "exited with {code|status|exit code} {1|2|3|4|5|6|7|8|9|-}", "non-zero {exit|status}", "exit status {1|2|3|4|5|6|7|8|9}",
    "{killed|terminated} by signal"}},
  {start, {}, {"Setting OMP_NUM_THREADS environment variable", "will restart worker group"}},
  {last_word, {}, {"ChildFailedError"}},
  {local_start, {}, {"Process {local} terminated with the following error"}},
  {ignored, {}, {"Exception ignored {in|on}", "--- Logging error ---"}},
  {chain, {}, {"During handling of the above exception", "The above exception was the direct cause"}},
  {Role::alarm, {}, {}},
  {exception, rank_exception, {}},
  };
}
// clang-format on

}  // namespace ddpdoctor
