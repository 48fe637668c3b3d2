#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// The next three, and which GPU each rank takes.
Findings gpu_findings(const ClusterFacts& facts);
Findings gpu_driver_findings(const ClusterFacts& facts);
// `views` is by member.
Findings gpu_health_findings(const ClusterFacts& facts, const std::vector<HealthView>& views);
Findings gpu_copy_findings(const ClusterFacts& facts);
// None where it passed.
std::optional<Finding> faulty_copy(const ClusterFacts& facts, Position member, const GpuCopy& copy);

// What on that member's bus would account for a direct path that fails or is slow; empty if nothing does.
std::string what_hinders_peers(const Member& member);
std::string peer_access_advice(const ClusterFacts& facts, Position member);

// In a smoke test, those where another process has a GPU of the job's.
std::set<std::string> nodes_left_alone(const ClusterFacts& facts);
Finding left_alone(std::string evidence);
// Empty where NVML answered about every GPU.
std::string why_health_is_unknown(const ClusterFacts& facts);
// "ECC errors", and whatever else NVML would not say of some GPU.
Strings health_not_read(const ClusterFacts& facts);

StageSummary gpu_stage(const ClusterFacts& facts);

// Whether a job there would use an accelerator that is not NVIDIA's.
bool has_other_accelerator(const Member& member);
Finding untestable_accelerator(const Member& member);

// Whether there is an NVIDIA GPU that no mask, cgroup or container hides, whatever the driver says.
bool should_have_gpu(const Member& member);

// Where the driver answers, and shows fewer GPUs than the node's own bus and /dev.
std::optional<Finding> missing_gpus(const Member& member, const HealthView& health);

// A GPU that has left the bus shows only beside nodes that have all of theirs.
class GpuCounts {
 public:
  explicit GpuCounts(const Roster& roster);
  std::optional<Finding> judge(Position position) const;

 private:
  const Roster& roster_;
  std::map<std::string_view, std::size_t> usual_;  // by model
};

}  // namespace ddpdoctor
