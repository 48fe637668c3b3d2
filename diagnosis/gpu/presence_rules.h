// Whether a node has the GPUs that it should have, and whether they are of a kind that the doctor can test.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "diagnosis/finding.h"
#include "facts/launch/roster.h"

namespace ddpdoctor {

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
