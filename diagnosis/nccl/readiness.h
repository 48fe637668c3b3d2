// Whether real NCCL is worth running, and with what.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "diagnosis/finding.h"
#include "facts/cluster.h"

namespace ddpdoctor {

// `facts` must outlive it, and have each member's NcclView.
class NcclReadiness {
 public:
  explicit NcclReadiness(const ClusterFacts& facts);

  // And may use them.
  bool has_working_gpus(const Positions& members) const;
  // Why it can't be run on these members; empty where it can.
  std::string obstacle(const Positions& members) const;
  // The workarounds round faults that a probe has shown, which would only cost a timeout to show again.
  std::vector<Workaround> assumed(const Positions& members) const;
  // After a failure.
  std::optional<Workaround> next_to_retry(const NcclTrial& trial) const;

 private:
  bool spans_several_nodes(const Positions& members) const;

  const ClusterFacts& facts_;
  std::set<std::string> without_gpus_;
  std::set<std::string> with_odd_library_;
  bool rdma_is_broken_;
};

}  // namespace ddpdoctor
