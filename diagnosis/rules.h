// The rules: pure functions from facts to findings. all_findings() calls them, root causes first.
#pragma once

#include "diagnosis/finding.h"
#include "facts/run.h"

namespace ddpdoctor {

// Doctors that left before the end.
Findings departure_findings(const RunFacts& facts);

// Hosts on which ssh could not start one.
Findings absentee_findings(const RunFacts& facts);
// Settings that PyTorch would reject.
Findings setting_findings(const RunFacts& facts);
Findings backend_findings(const RunFacts& facts);
// Sweeps and training runs that differ, or that the group can't run.
Findings workload_setting_findings(const RunFacts& facts);
// Its part for a group whose members all have the same training flags.
Findings data_findings(const RunFacts& facts, bool may_be_everyone);
// Ranks and counts that contradict each other.
Findings roster_findings(const RunFacts& facts);
// Ranks that never came. Only for a doctor that nothing else kept from meeting them.
Findings absence_findings(const RunFacts& facts);

// What a doctor that met nobody can say about the way to the master.
Findings join_findings(const RunFacts& facts);
Findings store_findings(const RunFacts& facts);
Findings c10d_findings(const RunFacts& facts);
Findings file_store_findings(const RunFacts& facts);

// These two, with the remedy that was found for them.
Findings address_findings(const RunFacts& facts);
// Faults in which addresses Gloo chose.
Findings choice_findings(const RunFacts& facts, const Survey& survey);
// Faults on the way between addresses.
Findings path_findings(const RunFacts& facts, const Survey& survey);

Findings collective_findings(const RunFacts& facts);
Findings idle_findings(const RunFacts& facts);
// Limits that matter for this job.
Findings host_findings(const RunFacts& facts);
// The next two, and which GPU each rank takes.
Findings gpu_findings(const RunFacts& facts);
Findings gpu_driver_findings(const RunFacts& facts);
Findings gpu_copy_findings(const RunFacts& facts);
// Each node's ports, and the next one.
Findings rdma_findings(const RunFacts& facts);
Findings rdma_path_findings(const RunFacts& facts);
// Libraries that are absent or differ, and hosts that NCCL can't tell apart.
Findings nccl_library_findings(const RunFacts& facts);
Findings nccl_address_findings(const RunFacts& facts);
Findings nccl_setting_findings(const RunFacts& facts);
// The job's PyTorch, and collectives within a node.
Findings support_findings(const RunFacts& facts);
Findings bench_findings(const RunFacts& facts);
// These six need the facts of a smoke test.
Findings baseline_findings(const RunFacts& facts);
Findings difference_findings(const RunFacts& facts);
Findings link_findings(const RunFacts& facts);
Findings counter_findings(const RunFacts& facts);
Findings compute_findings(const RunFacts& facts);
Findings group_test_findings(const RunFacts& facts, const RunFacts& team);
// Adds what real NCCL showed: to the findings that account for it, where there are any.
void add_nccl_outcome(const RunFacts& facts, Findings& findings);
// Adds what training showed, and what it says about a fault of the job's PyTorch.
void add_training_outcome(const RunFacts& facts, Findings& findings);
// Its part for gradients and weights that are wrong.
std::optional<Finding> replica_finding(const Roster& roster, const TrainRun& run);

// Says how a changed variable gets to the ranks under the launcher in use.
void word_for_launcher(const RunFacts& facts, Findings& findings);

// What the rules share.

constexpr std::size_t most_evidence = 24;  // lines, where there is one for each pair or row

// Whether the whole group completed rendezvous and collectives, with any remedies. A repaired setting or rank was in
// use throughout, so this is what proves it.
std::optional<std::string> proof_of_launch(const RunFacts& facts);
// The launch settings with which that member got there, by flag or variable. Empty without such a proof.
Changes settings_as_tried(const RunFacts& facts, Position member);
std::string gloo_proof(const GroupRun& run);
std::string nccl_proof(const GroupRun& run);
std::string store_proof(const Roster& roster, const StoreTrial& trial);
std::string failure_text(const Roster& roster, const RankFailure& failure);
Findings rank_failure_findings(const Roster& roster, const std::vector<RankFailure>& failures, Backend backend);
// Where a library's own words name the cause.
std::optional<Finding> known_cause(const std::string& message);
std::optional<Finding> known_cause(const Roster& roster, const std::vector<RankFailure>& failures);
// Whether they name one that no other setting of NCCL's can get around, so that no retry is needed.
bool is_past_workarounds(const GroupRun& run);
// False, with the finding unchanged, where no other GID was shown to work.
bool add_gid_remedy(const RunFacts& facts, Finding& finding);
// Whether another interface is the whole cure, rather than a way around a fault that remains.
bool is_about_choice(const Finding& finding);
constexpr std::string_view peer_access_advice =
    "Ask the administrator to switch off ACS on the PCIe switches, and the IOMMU or to put it in pass-through mode.";
// The row that a sweep did not finish; empty where it finished all.
std::string sweep_stop_text(const RunFacts& facts);
// Why ranks can't be started on the whole group for a workload; empty where they can.
std::string why_no_ranks(const RunFacts& facts, Backend backend, Tensors tensors, bool has_errors);
// Why so many ranks can't train like this; empty where they can.
std::string why_unfit(const Training& training, int ranks);
// Whether the job is a CPU job on GPU nodes: nobody asked for GPUs, and no --python has CUDA.
bool has_only_cpu_pytorch(const RunFacts& facts);
// PyTorch's.
const Strings& known_backends();
// One that a member asked for and the doctor can't run, such as mpi; empty if there is none.
std::string untested_backend(const Roster& roster);
// Through the setting that the launcher really reads: an exported port does nothing against a flag. An empty host is
// left as it is.
void change_master(Fix& fix, const Member& member, const std::string& new_host, Port port);
// Gives the member the master with which another trial passed, unless it arrived with its own.
void change_to_working_master(Fix& fix, const RunFacts& facts, Position member);
// Which address the master should be, for a host that might be it.
std::string master_advice(const Member& member);
// A lookup that works, but slowly enough to matter.
inline bool is_slow(const Lookup& lookup) {
  return lookup.timed_out || (lookup.took >= 2s && !lookup.addresses.empty());
}

}  // namespace ddpdoctor
