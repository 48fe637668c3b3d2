// The one list of finding codes. Scripts rely on their ids: add freely, never rename.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ddpdoctor {

enum class Code : std::uint8_t {
  launch_variable_missing,
  invalid_init_method,
  missing_ranks,
  duplicate_rank,
  rank_out_of_range,
  world_size_mismatch,
  stray_characters,
  duplicate_hostname,
  master_unresolved,
  master_not_local,
  master_unreachable,
  rendezvous_no_host,
  port_in_use,
  port_blocked,
  file_store_not_shared,
  file_store_stale,
  join_refused,
  one_sided_view,
  address_family_mismatch,
  loopback_address,
  hostname_unresolved,
  interface_not_found,
  unreachable_address,
  mtu_black_hole,
  data_corruption,
  slow_link,
  backend_unavailable,
  tensor_unsupported,
  collective_failed,
  collective_timeout,
  peer_died,
  rank_stalled,
  collective_mismatch,
  invalid_sweep,
  host_out_of_memory,
  low_bandwidth,
  nccl_version,
  nccl_config,
  gpu_assignment,
  gpu_driver,
  gpu_peer_access,
  gpu_hardware,
  gpu_out_of_memory,
  fabric_manager,
  rdma_path,
  rdma_mtu,
  rdma_unused,
  shm_too_small,
  memlock_limit,
  file_limit,
  cpu_binding,
  invalid_data,
  replicas_diverged,
  not_converged,
  slow_compute,
  rank_exception,
  host_unreachable,
  slow_node,
  packet_loss,
  link_errors,
  node_busy,
  node_mismatch,
  local_rank_flag,
  index_out_of_range,
  unused_parameters,
  marked_ready_twice,
  hangup,
  job_cancelled,
  orphan_process,
  regression,
  setting_changed,
  not_tested,
};

struct CatalogueEntry {
  Code code;
  std::string_view id;
  std::string_view symptom;  // completes "In PyTorch this shows as ..."; empty where there is no one wording
};

std::span<const CatalogueEntry> catalogue();
const CatalogueEntry& entry_for(Code code);
std::optional<Code> code_with_id(std::string_view id);

}  // namespace ddpdoctor
