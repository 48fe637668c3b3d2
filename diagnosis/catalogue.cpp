#include "diagnosis/catalogue.h"

#include <algorithm>
#include <array>

namespace ddpdoctor {
namespace {

using enum Code;

constexpr auto entries = std::to_array<CatalogueEntry>({
    {launch_variable_missing, "launch-variable-missing", "a ValueError from init_process_group"},
    {invalid_init_method, "invalid-init-method", ""},
    {missing_ranks, "missing-ranks", "a silent hang in init_process_group"},
    {duplicate_rank, "duplicate-rank", R"(a hang, then "wait timeout after")"},
    {rank_out_of_range, "rank-out-of-range", ""},
    {world_size_mismatch, "world-size-mismatch", "a hang at start-up"},
    {stray_characters, "stray-characters", ""},
    {duplicate_hostname, "duplicate-hostname", ""},
    {master_unresolved, "master-unresolved",
     R"("The IPv6 network addresses of ... cannot be retrieved", though IPv6 is not the cause)"},
    {master_not_local, "master-not-local", R"("The client socket has timed out" or "has failed to connect")"},
    {master_unreachable, "master-unreachable", R"("The client socket has timed out" or "has failed to connect")"},
    {rendezvous_no_host, "rendezvous-no-host", R"("The connection to the C10d store has failed")"},
    {port_in_use, "port-in-use", R"("EADDRINUSE" or "Address already in use")"},
    {port_blocked, "port-blocked", "a hang that ends in a timeout"},
    {file_store_not_shared, "file-store-not-shared", "a silent hang in init_process_group"},
    {file_store_stale, "file-store-stale", R"("Connection refused", from dialling the last job's addresses)"},
    {join_refused, "join-refused", ""},
    {one_sided_view, "one-sided-view", ""},
    {address_family_mismatch, "address-family-mismatch",
     R"("address family mismatch" or "ss1.ss_family == ss2.ss_family")"},
    {loopback_address, "loopback-address", R"("Gloo connectFullMesh failed" with "Connection refused")"},
    {hostname_unresolved, "hostname-unresolved",
     R"x("Unable to resolve hostname to a (local) address" or a gaierror)x"},
    {interface_not_found, "interface-not-found", R"("Unable to find address for")"},
    {unreachable_address, "unreachable-address", R"("Gloo connectFullMesh failed" or "Connect timeout")"},
    {mtu_black_hole, "mtu-black-hole", "a hang at the first large collective"},
    {data_corruption, "data-corruption", "wrong values, with no error"},
    {slow_link, "slow-link", ""},
    {backend_unavailable, "backend-unavailable", ""},
    {tensor_unsupported, "tensor-unsupported", R"("No backend type associated with device type")"},
    {collective_failed, "collective-failed", ""},
    {collective_timeout, "collective-timeout", R"("Timed out waiting")"},
    {peer_died, "peer-died", ""},
    {rank_stalled, "rank-stalled", ""},
    {collective_mismatch, "collective-mismatch", ""},
    {invalid_sweep, "invalid-sweep", ""},
    {host_out_of_memory, "host-out-of-memory", ""},
    {low_bandwidth, "low-bandwidth", ""},
    {nccl_version, "nccl-version", ""},
    {nccl_config, "nccl-config", ""},
    {gpu_assignment, "gpu-assignment", ""},
    {gpu_driver, "gpu-driver", ""},
    {gpu_peer_access, "gpu-peer-access", "a silent hang at the first collective"},
    {gpu_hardware, "gpu-hardware", ""},
    {gpu_out_of_memory, "gpu-out-of-memory", R"("CUDA out of memory")"},
    {fabric_manager, "fabric-manager", R"("Error 802: system not yet initialized")"},
    {rdma_path, "rdma-path", ""},
    {rdma_mtu, "rdma-mtu", "a hang at the first large collective"},
    {rdma_unused, "rdma-unused", ""},
    {shm_too_small, "shm-too-small", R"("Error while creating shared memory segment", or a bus error)"},
    {memlock_limit, "memlock-limit", R"("Call to ibv_reg_mr failed")"},
    {file_limit, "file-limit", R"("Too many open files")"},
    {cpu_binding, "cpu-binding", ""},
    {invalid_data, "invalid-data", ""},
    {replicas_diverged, "replicas-diverged", "a worse model, with no error"},
    {not_converged, "not-converged", ""},
    {slow_compute, "slow-compute", ""},
    {rank_exception, "rank-exception", ""},
    {host_unreachable, "host-unreachable", ""},
    {slow_node, "slow-node", ""},
    {packet_loss, "packet-loss", ""},
    {link_errors, "link-errors", ""},
    {node_busy, "node-busy", ""},
    {node_mismatch, "node-mismatch", ""},
    {local_rank_flag, "local-rank-flag", ""},
    {index_out_of_range, "index-out-of-range", "a device-side assertion, then any CUDA, cuBLAS or cuDNN error"},
    {unused_parameters, "unused-parameters", ""},
    {marked_ready_twice, "marked-ready-twice", ""},
    {hangup, "hangup", ""},
    {job_cancelled, "job-cancelled", ""},
    {orphan_process, "orphan-process", R"("Address already in use", or GPU memory that is taken, in the next job)"},
    {regression, "regression", ""},
    {setting_changed, "setting-changed", ""},
    {not_tested, "not-tested", ""},
});

}  // namespace

std::span<const CatalogueEntry> catalogue() { return entries; }

std::optional<Code> code_with_id(std::string_view id) {
  const auto* found = std::ranges::find(entries, id, &CatalogueEntry::id);
  return found == entries.end() ? std::nullopt : std::optional(found->code);
}

const CatalogueEntry& entry_for(Code code) {
  return entries.at(
      static_cast<std::size_t>(std::ranges::find(entries, code, &CatalogueEntry::code) - entries.begin()));
}

}  // namespace ddpdoctor
