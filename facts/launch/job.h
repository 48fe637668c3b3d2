// What the job will use, from its settings and the nodes' hardware.
#pragma once

#include <map>
#include <vector>

#include "facts/launch/roster.h"
#include "facts/torch/support.h"

namespace ddpdoctor {

// PyTorch takes one name, or a list such as "cpu:gloo,cuda:nccl", in either case. None where it is left to the doctor.
Strings backends_named(const Launch& launch);

// The back end for each type of device, where the setting is such a list. A pair that is malformed is left out.
std::map<std::string, std::string> backends_by_device(const Launch& launch);

// Whether these settings can't work without NCCL, or without a GPU.
bool demands_nccl(const Launch& launch);
bool demands_gpu(const Launch& launch);

// Whether the choice is the doctor's, so that GPUs are used if every node has one.
bool leaves_choice(const Launch& launch);

inline bool has_gpu(const Member& member) { return !member.host.cuda.gpus.empty(); }

bool uses_nccl(const Roster& roster);
bool uses_cuda(const Roster& roster);
inline Backend backend_of(const Roster& roster) { return uses_nccl(roster) ? Backend::nccl : Backend::gloo; }
inline Tensors tensors_of(const Roster& roster) { return uses_cuda(roster) ? Tensors::cuda : Tensors::cpu; }
// A check tests Gloo whatever the back end, since frameworks open Gloo groups beside NCCL's. A sweep has one.
bool tests_gloo(const Roster& roster);
bool uses_gloo_over_rdma(const Roster& roster);

// Whether there are other nodes, or may be once all have come.
bool spans_nodes(const Roster& roster);

// The members of each node, in roster order.
std::vector<Positions> members_by_node(const Roster& roster);
int ranks_of(const Roster& roster, const Positions& members);

// For each member, the ordinals to test: the GPUs of a node's ranks, each from the first member that sees it.
std::vector<std::vector<int>> gpus_to_test(const Roster& roster);
// For each member, the ordinal that each of its ranks takes. It may be one that the member doesn't have.
std::vector<std::vector<int>> gpu_ordinals(const Roster& roster);

}  // namespace ddpdoctor
