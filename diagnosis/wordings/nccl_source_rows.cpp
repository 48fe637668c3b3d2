// A warning of NCCL's that no other row knows is told by the source file that raised it.
#include "diagnosis/wordings/rows.h"

namespace ddpdoctor {

// clang-format off
Rows nccl_source_rows() {
  using enum Code;
  using enum Role;
  return {
  {vague, fabric_manager, {"nvls.cc:{#} ...NCCL WARN {detail}"}, "NCCL could not set up NVLS, the NVSwitches' multicast: {detail}",
   {"Have the administrator reset the GPUs and then restart nvidia-fabricmanager. NCCL_NVLS_ENABLE=0 is a slower workaround.", "NCCL_NVLS_ENABLE=0"}},
  {vague, gpu_peer_access, {"transport/p2p.cc:{#} ...NCCL WARN {detail}", "ipcsocket.cc:{#} ...NCCL WARN {detail}"},
   "NCCL could not share memory between two GPUs of a node: {detail}",
   {"Ranks in different containers need one IPC and PID namespace. Otherwise have ACS and the IOMMU switched off. "
    "NCCL_P2P_DISABLE=1 can confirm this, and is a slower workaround.", "NCCL_P2P_DISABLE=1"}},
  {vague, shm_too_small, {"{transport/shm.cc|shmutils.cc|include/shm.h}:{#} ...NCCL WARN {detail}"},
   "NCCL could not use the host's shared memory: {detail}",
   {"Give /dev/shm several gigabytes, and make sure that nothing empties it while the job runs, as systemd's RemoveIPC does at a logout. "
    "If it has room, try NCCL_CUMEM_HOST_ENABLE=0: containers and VMs often lack the NUMA support that NCCL's cuMem host allocations need.", "NCCL_CUMEM_HOST_ENABLE=0"}},
  {vague, rdma_path, {"{transport/net_ib|ibvwrap.cc:}...NCCL WARN {detail}", "NCCL WARN NET/IB{detail}"}, "NCCL failed on an RDMA card: {detail}",
   {"Give NCCL_IB_HCA only the fabric's ports, make memlock unlimited, and read the card's lines in dmesg. "
    "NCCL_IB_DISABLE=1 can confirm this, and is a slower workaround.",
    "NCCL_IB_DISABLE=1"}},
  {vague, rdma_path, {"NCCL WARN NET/OFI {detail}"}, "NCCL's libfabric plugin failed: {detail}",
   "Make sure that `fi_info` lists the card where the job runs, and that the plugin suits that NCCL and libfabric. "
   "On EFA, the security group must allow all traffic to and from itself."},
  {vague, gpu_driver, {"{cudawrap.cc|nvmlwrap.cc|rocmwrap.cc|strongstream.cc}:{#} ...NCCL WARN {detail}"}, "NCCL could not use the GPU's driver: {detail}",
   "The driver must be as new as the CUDA that NCCL was built for. Install a PyTorch for an older CUDA, or ask for a newer driver."},
  {vague, unreachable_address, {"{bootstrap.cc|misc/socket.cc|include/socket.h|net_socket.cc}:{#} ...NCCL WARN {detail}"},
   "NCCL's own TCP connections between the ranks failed: {detail}",
   "Set NCCL_SOCKET_IFNAME on each node to the interface of a network that all share, and open the ephemeral ports there. If a rank's log ends in "
   "an error, that came first.", {}, "", not_the_speaker},
  {vague, nccl_config, {"{graph/xml|graph/topo|graph/paths|graph/search}.{cc|h}:{#} ...NCCL WARN {detail}"},
   "NCCL could not work out how the node's GPUs and cards are connected: {detail}",
   "Unset NCCL_TOPO_FILE and NCCL_GRAPH_FILE unless they are for this very machine, and let a container or VM see the host's /sys."},
  };
}
// clang-format on

}  // namespace ddpdoctor
