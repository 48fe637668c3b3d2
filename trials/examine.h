#pragma once

#include "predict/paths.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// Runs every probe on the inquiry's roster. Nothing if someone arrived or left in the meantime.
std::optional<Examination> examine(Inquiry& inquiry);

// Tests the working addresses again across the --idle pause. Nothing if none work, or someone left.
std::optional<Survey> examine_after_idle(Inquiry& inquiry, const Examination& exam);

// Runs the tests that use GPUs, RDMA and the back ends into `facts.devices`. They are too heavy to start again with
// each arrival, so they wait until the group has formed. If someone leaves, the tests that had ended are kept.
void examine_devices(Inquiry& inquiry, ClusterFacts& facts);

// By member, of the GPUs that the ranks take.
std::vector<HealthView> read_gpu_health(Inquiry& inquiry);
// From the host to each of these GPUs, and with NCCL, between them. Both are by member.
std::vector<GpuCopies> test_copies(Inquiry& inquiry, const ClusterFacts& facts,
                                   const std::vector<std::vector<int>>& ordinals);

// Runs real NCCL on each node by itself, which names a node at fault, and then on all together.
void try_nccl(Inquiry& inquiry, ClusterFacts& facts);

// Tests each rail of each node against the like rail of the next node, all at once.
RdmaSurvey survey_rdma(Inquiry& inquiry, std::vector<std::vector<Rail>> rails);
// The same from the first member of each pair to the second.
std::vector<RdmaTest> test_rdma_pairs(Inquiry& inquiry, const std::vector<std::vector<Rail>>& rails,
                                      const Pairs& pairs);

}  // namespace ddpdoctor
