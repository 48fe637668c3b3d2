// Errors that don't say why, with the next step for each.
#include "diagnosis/wordings/rows.h"

namespace ddpdoctor {

// clang-format off
Rows vague_rows() {
  using enum Code;
  using enum Role;
  return {
  {vague, {}, {"Heartbeat monitor timed out", "watchdog got stuck for"}, "",
   "That rank hung in a CUDA call or held Python's GIL. [{!all_logs}Run `ddpdoctor explain` again with the other ranks' logs too. ]"
   "Run `ddpdoctor ps` while it hangs."},
  {vague, rank_exception, {"device-side assert triggered"}, "",
   "The assertion that failed is printed before it, on standard error. Or run with CUDA_LAUNCH_BLOCKING=1."},
  {vague, {}, {"unhandled {system|cuda} error", "NCCL {error|Error}", "NCCL WARN ", "nccl{System|Internal|UnhandledCuda|Remote}Error", "ncclInvalidUsage",
    "Cuda failure ", "{^}Last error: {detail}"}, "",
   "[{!nccl_warning}{!nccl_debug}Run the job with NCCL_DEBUG=INFO, and run `ddpdoctor explain` on the logs of all nodes: "
   "the cause is in a line with NCCL WARN. ][{!nccl_warning}{?nccl_debug}No rank here has warned of anything, so the "
   "cause is on a node whose log is not here. ]The usual causes are a container's small /dev/shm, a wrong choice of "
   "interface or RDMA port (NCCL_SOCKET_IFNAME, NCCL_IB_HCA), and a driver or NCCL that is too old. "
   "Run `ddpdoctor check` instead of the job to test for each of these."},
  {vague, rank_exception, {"CUDA error: ", "cuDNN error: ", "CUBLAS_STATUS_", "NVRM: Xid "}, "",
   "Run with CUDA_LAUNCH_BLOCKING=1 to find the call[{!dmesg}, and give `ddpdoctor explain` that node's dmesg output too]."},
  {vague, rank_exception, {"HIP error: ", "HSA_STATUS_ERROR", "HW Exception by GPU", "HIPBLAS_STATUS_", "MIOpen Error"}, "",
   "Run with AMD_SERIALIZE_KERNEL=3 to find the call[{!dmesg}, and give `ddpdoctor explain` that node's dmesg output too]."},
  {vague, {}, {"connectFullMesh failed", "Socket Timeout", "wait timeout after", "Dist{Store|Network|Backend}Error", "RendezvousConnectionError",
    "third_party/gloo/"}, "",
   "[{!all_logs}Run `ddpdoctor explain` again with the other nodes' logs too. ]Run `ddpdoctor check` instead of the job to test each address and port."},
  {vague, {}, {"Caught {word} in {DataLoader worker process|replica|pin memory thread}", "exited unexpectedly",
    "what(): ", "(core dumped)", "Segmentation fault", "Fatal Python error", ": error: ", "{^}ERROR: ",
    "[ERROR]", "{^}FATAL: ", "{^}Error: ", "{^}error: ", "invoked oom-killer", "ssh exited with exit code", "job has been aborted",
    ": can't open file ",
    "{python|python3}: No module named"}},
  };
}
// clang-format on

}  // namespace ddpdoctor
