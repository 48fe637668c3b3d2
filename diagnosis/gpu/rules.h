#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// The next two, and which GPU each rank takes.
Findings gpu_findings(const ClusterFacts& facts);
Findings gpu_driver_findings(const ClusterFacts& facts);
Findings gpu_copy_findings(const ClusterFacts& facts);
constexpr std::string_view peer_access_advice =
    "Ask the administrator to switch off ACS on the PCIe switches, and the IOMMU or to put it in pass-through mode.";

StageSummary gpu_stage(const ClusterFacts& facts);

// Whether a job there would use an accelerator that is not NVIDIA's.
bool has_other_accelerator(const Member& member);
Finding untestable_accelerator(const Member& member);

// Whether there is an NVIDIA GPU that no mask, cgroup or container hides, whatever the driver says.
bool should_have_gpu(const Member& member);

// Where the driver answers, and shows fewer GPUs than the node's own bus and /dev.
std::optional<Finding> missing_gpus(const Member& member);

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
