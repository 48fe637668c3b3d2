// What RDMA cards say, through NCCL.
#include <fmt/format.h>

#include "diagnosis/wordings/rows.h"

namespace ddpdoctor {
namespace {

struct CompletionAdvice {
  Role role;
  Code code;
  Advice fix;
  std::vector<Code> alternatives;
  std::string_view tell_apart;
};

// Adds a row for each ibv_wc_status, which NCCL gives as a number, and from 2.28.7 by name too.
Rows with_completions(Rows rows) {
  using enum Code;
  using enum Role;
  const CompletionAdvice mtu{suspect,
                             rdma_mtu,
                             "Give all RDMA ports and switches one MTU.",
                             {rdma_path},
                             "Compare active_mtu in ibv_devinfo on the nodes."};
  const CompletionAdvice path{
      suspect,
      rdma_path,
      "Make sure that both ends' ports are up. On RoCE, NCCL_IB_GID_INDEX must choose a RoCE v2 GID of the shared "
      "network, and NCCL_IB_HCA only ports that reach each other: run `ddpdoctor check` to find both.",
      {peer_died, rdma_mtu},
      "If it had worked for a while, read that peer's log: it may have died."};
  const CompletionAdvice memory{
      suspect,
      gpudirect_off,
      {"The card can't reach the GPU's memory. Have ACS and the IOMMU switched off, and nvidia-peermem loaded. "
       "NCCL_NET_GDR_LEVEL=LOC can confirm this, and is a slower workaround.",
       "NCCL_NET_GDR_LEVEL=LOC"},
      {peer_died},
      "If it had worked for a while, a rank had freed that memory, or died."};
  const CompletionAdvice card{
      suspect,
      rdma_path,
      "Read the card's lines in dmesg on both nodes, and have its firmware and driver looked at.",
      {peer_died},
      "If the peer's log ends in an error, that came first."};
  const CompletionAdvice after{vague, rdma_path,
                               "The first error of that connection is earlier in this log, or in the peer's."};
  const std::vector<std::tuple<std::string_view, std::string_view, const CompletionAdvice&>> statuses{
      {"LOC_LEN_ERR", "was longer than its buffer", mtu},
      {"LOC_QP_OP_ERR", "was refused by the local card", card},
      {"LOC_EEC_OP_ERR", "was refused by the local card", card},
      {"LOC_PROT_ERR", "could not read or write its local memory", memory},
      {"WR_FLUSH_ERR", "was dropped, since its connection had already failed", after},
      {"MW_BIND_ERR", "could not bind its memory window", card},
      {"BAD_RESP_ERR", "got an invalid response", card},
      {"LOC_ACCESS_ERR", "was denied access to its local memory", memory},
      {"REM_INV_REQ_ERR", "was rejected by the peer's card", mtu},
      {"REM_ACCESS_ERR", "was denied access to the peer's memory", memory},
      {"REM_OP_ERR", "could not be carried out by the peer's card", memory},
      {"RETRY_EXC_ERR", "got no answer", path},
      {"RNR_RETRY_EXC_ERR", "repeatedly found the peer not ready to receive", path},
      {"LOC_RDD_VIOL_ERR", "was refused by the local card", card},
      {"REM_INV_RD_REQ_ERR", "was rejected by the peer's card", card},
      {"REM_ABORT_ERR", "was aborted by the peer", card},
      {"INV_EECN_ERR", "named a context that the card doesn't have", card},
      {"INV_EEC_STATE_ERR", "found its context in the wrong state", card},
      {"FATAL_ERR", "met a fatal error of the card", card},
      {"RESP_TIMEOUT_ERR", "got no answer in time", path},
      {"GENERAL_ERR", "met an error that the card doesn't name", card},
      {"TM_ERR", "could not be matched by its tag", card},
      {"TM_RNDV_INCOMPLETE", "was left unfinished by the card", card}};
  for (int number = 1; const auto& [name, what, advice] : statuses) {
    const auto status = fmt::format("{{{}|IBV_WC_{}}}{{$}}", number++, name);
    rows.push_back({advice.role,
                    advice.code,
                    {lasting("Got completion from peer {peer}<{#}> with {error |status=}" + status),
                     lasting("Got completion ...{with error |status=}" + status)},
                    lasting(fmt::format("An RDMA transfer[ with {{peer}}] {} (IBV_WC_{})", what, name)),
                    advice.fix,
                    advice.alternatives,
                    advice.tell_apart,
                    &advice != &mtu});
  }
  return rows;
}

}  // namespace

// clang-format off
Rows rdma_rows() {
  using enum Code;
  using enum Role;
  return with_completions({
  {cause, memlock_limit, {"Call to ibv_{reg_mr|reg_mr_iova2|reg_dmabuf_mr|create_cq|create_qp} failed with error Cannot allocate memory"},
   "The job may not lock enough memory for RDMA",
   "Make memlock unlimited where the job starts: --ulimit memlock=-1 for Docker, LimitMEMLOCK=infinity for slurmd."},
  {suspect, memlock_limit, {"Call to ibv_{reg_mr|create_cq|create_qp}", "NET/OFI Unable to register memory...Cannot allocate memory"},
   "Memory could not be registered for RDMA", "Make memlock unlimited where the job starts.", {rdma_path},
   "If `ulimit -l` under the launcher says unlimited, try NCCL_NET_GDR_LEVEL=LOC."},
  {cause, rdma_path, {"NCCL WARN Call to ibv_modify_qp failed", "Call to ibv_modify_qp failed with", "Try selecting NICs of only one link type"},
   "NCCL could not set up an RDMA connection",
   "Give NCCL_IB_HCA only the fabric's ports. Run `ddpdoctor check` to find the GID that works; don't copy another site's NCCL_IB_GID_INDEX."},
  {suspect, rdma_mtu, {"local access violation work queue error", "invalid request local work queue error"},
   "An RDMA card rejected what its peer sent", "Give all RDMA ports and switches one MTU.", {rdma_path},
   "Compare active_mtu in ibv_devinfo on the nodes.", not_the_speaker},
  {suspect, rdma_path, {"NET/OFI Unable to register memory (type = 2)...Invalid argument"},
   "libfabric could not register GPU memory, which old versions of libfabric can't do for NCCL 2.19 and later",
   {"Upgrade to EFA's installer 1.29.1 or later. Until then, set FI_EFA_SET_CUDA_SYNC_MEMOPS=0.", "FI_EFA_SET_CUDA_SYNC_MEMOPS=0"}},
  {suspect, rdma_path, {"NET/OFI Request {word} completed with error"},
   "libfabric's packets did not get through to a peer",
   "On EFA, the security group must allow all traffic both to and from itself, and the nodes must be in one subnet.",
   {peer_died}, "If it had worked for a while, read that peer's log: it may have died."},
  {passing, rdma_path, {"Got async {error event|event}{ |}: port error", "async fatal event"},
   "An RDMA port went down", "Have its cable and switch port looked at."},
  });
}
// clang-format on

}  // namespace ddpdoctor
