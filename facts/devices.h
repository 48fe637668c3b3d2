// What was learnt of NCCL's addresses, and from using GPUs, RDMA and the back ends.
#pragma once

#include <optional>
#include <vector>

#include "facts/gpu/health.h"
#include "facts/nccl/nccl.h"
#include "facts/network/paths.h"

namespace ddpdoctor {

// Other interfaces for NCCL, on which all paths passed.
struct NcclRemedy {
  AddressPlan plan;
  std::vector<Changes> changes;  // by member; each library was asked again with its own, and chose as planned
  DDPDOCTOR_FIELDS(plan, changes)
};

// A change of settings that takes NCCL round a fault: other interfaces, another GID, or a transport switched off.
// pcie_p2p leaves direct copies to NVLink.
DDPDOCTOR_ENUM(Workaround, interfaces, gid, p2p, shm, ib, pcie_p2p, nvls, gpudirect)

// Real NCCL on some members, and if it failed, again with one workaround at a time.
struct NcclTrial {
  Positions members;
  std::vector<Workaround> assumed;  // in force throughout, for faults that a probe had already shown
  GroupRun run;
  std::vector<Workaround> retried;
  std::optional<GroupRun> cured;   // by the last of those
  bool was_passing_fault = false;  // it then passed without that workaround too, and `cured` is that run
  DDPDOCTOR_FIELDS(members, assumed, run, retried, cured, was_passing_fault)

  const GroupRun& outcome() const { return cured ? *cured : run; }
  bool has_passed() const { return outcome().has_passed(); }
  bool has_passed_as_it_is() const { return has_passed() && workarounds().empty(); }
  // Those in force in the outcome.
  std::vector<Workaround> workarounds() const {
    auto all = assumed;
    if (cured && !was_passing_fault) all.push_back(retried.back());
    return all;
  }
};

// Gloo between two ranks of one member.
struct LocalGloo {
  Position member = 0;
  Tensors tensors = Tensors::cpu;
  GroupRun run;
  DDPDOCTOR_FIELDS(member, tensors, run)
};

// The tests that wait until the group has formed. An empty part was not tested.
struct DeviceExam {
  std::vector<GpuCopies> copies;  // by member
  std::optional<RdmaSurvey> rdma;
  std::optional<RdmaSurvey> rdma_remedy;  // with the GIDs that recent NCCL finds by itself
  std::vector<NcclTrial> nccl_nodes;      // each node by itself
  std::optional<NcclTrial> nccl_group;    // all together, where there are several
  std::vector<LocalGloo> gloo;
  std::vector<TorchView> torch;    // by member, with CUDA tensors
  std::vector<HealthView> health;  // by member, from before the tests
  DDPDOCTOR_FIELDS(copies, rdma, rdma_remedy, nccl_nodes, nccl_group, gloo, torch, health)
};

}  // namespace ddpdoctor
