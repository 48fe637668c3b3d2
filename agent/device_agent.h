#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/group/group.h"
#include "facts/limits.h"
#include "probes/gpu/copy_probe.h"
#include "probes/gpu/health_probe.h"
#include "probes/nccl/nccl_probe.h"
#include "probes/torch/torch_probe.h"

namespace ddpdoctor {

// The part of the Agent that runs the job's libraries and drivers, with the same duty to bound what a peer asks for.
// Which interpreter, library and port are used is always the member's own word.
class DeviceAgent {
 public:
  using Respond = Responder::Respond;

  explicit DeviceAgent(EventLoop& loop) : loop_(loop) {}

  void serve(Group& group) { group_ = &group; }
  void drop_work();
  // What it is doing, if that can take seconds.
  std::string_view activity() const { return activity_; }
  const std::string& nccl_path() const { return nccl_.path; }

  void run(const TorchRequest& request, const Respond& respond);
  void run(const NcclRequest& request, const Respond& respond);
  void run(const GpuRequest& request, const Respond& respond);
  void run(const HealthRequest& request, const Respond& respond);
  void run(const RdmaOpenRequest& request, const Respond& respond);
  void run(const RdmaConnectRequest& request, const Respond& respond);
  void run(const RdmaRunRequest& request, const Respond& respond);
  void run(const OpenRanksRequest& request, const Respond& respond);
  void run(const RunRanksRequest& request, const Respond& respond);
  void run(const TaskRequest& request, const Respond& respond);

 private:
  void import_torch(Duration limit, const Respond& respond);
  bool has_gpus(const std::vector<int>& ordinals) const;
  bool is_feasible(const RankPlace& place) const;
  bool leads_into_group(const Ticket& ticket, const Roster& roster) const;

  EventLoop& loop_;
  Group* group_ = nullptr;

  // The import is slow and doesn't depend on the group, so it outlasts drop_work().
  std::unique_ptr<TorchProbe> import_;
  std::optional<TorchView> torch_;
  Respond awaits_torch_;

  // So does the watch on the GPUs.
  Strings watched_;
  std::optional<HealthProbe> health_;

  NcclView nccl_;
  std::unique_ptr<NcclProbe> nccl_probe_;
  std::unique_ptr<TorchProbe> torch_probe_;
  std::unique_ptr<GpuProbe> gpu_probe_;
  std::map<std::size_t, RdmaEnd> rdma_ends_;
  std::unique_ptr<RankPool> ranks_;
  RankPlace place_;
  std::string_view activity_;
};

}  // namespace ddpdoctor
