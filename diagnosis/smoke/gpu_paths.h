// The speed of each way to and between a node's GPUs, beside that of like ways.
#pragma once

#include "diagnosis/rates/like_parts.h"
#include "facts/run.h"

namespace ddpdoctor {

// With both ends, a copy between GPUs; with `to` alone, one from the host; with neither, the node's own allreduce.
struct GpuPath : PartSpeed {
  Position member = 0;
  std::optional<int> from;
  std::optional<int> to;
  std::string kind;  // equal for those that should be equally fast
};

std::vector<GpuPath> copy_speeds(const RunFacts& facts);
std::vector<GpuPath> node_allreduce_speeds(const RunFacts& facts);

}  // namespace ddpdoctor
