#include "agent/device_agent.h"

#include <utility>

#include "collectives/backends.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_rdma_ends = 2 * limits::rdma_ports;

bool is_within(const RankTask& task, const Sweep& sweep, int ranks) {
  const auto exists = [&](int rank) { return rank >= 0 && rank < ranks; };
  if (!task.step) {
    return std::ranges::all_of(
        task.hops, [&](const Hop& hop) { return exists(hop.from) && exists(hop.to) && hop.from != hop.to; });
  }
  const auto& operation = task.step->operation;
  return contains(sweep.collectives, operation.collective) && exists(operation.root) &&
         task.step->count <=
             Step::fitting(operation, sweep.max_bytes, static_cast<int>(sweep.split.group_of(0, ranks).size())).count;
}

// What the member's own user asked to have measured.
std::optional<Sweep> sweep_of(const Launch& launch) {
  if (!launch.smoke || !launch.smoke->has(SmokeStage::collective)) return launch.sweep;
  return Sweep{.collectives = {Collective::allreduce}, .max_bytes = largest_group_test, .method = group_test_method};
}

// Whether the member's own user asked for such training, if it is any.
bool is_asked_of(const Member& member, const RankPlace& place) {
  const auto& launch = member.launch;
  if (!place.engine) return true;
  if (!launch.training) return false;
  const auto& training = *launch.training;
  return (training.engines.empty() || contains(training.engines, *place.engine)) &&
         (place.engine == Engine::native || !launch.python.empty()) && place.threads >= 1 &&
         place.threads <= training.threads.value_or(member.host.cpus) &&
         (!training.files || training.files->error.empty()) && suits(training, place.world_size);
}

const Gid* gid_of(const Member* member, const Rail& rail) {
  if (member == nullptr || rail.port >= member->host.rdma.ports.size()) return nullptr;
  return member->host.rdma.ports[rail.port].gid_at(rail.gid_index);
}

bool has_gid(const Member& member, const IpAddress& address) {
  return std::ranges::any_of(member.host.rdma.ports, [&](const RdmaPort& port) {
    return std::ranges::count(port.gids, address, &Gid::address) > 0;
  });
}

}  // namespace

void DeviceAgent::drop_work() {
  awaits_torch_ = nullptr;
  nccl_probe_.reset();
  torch_probe_.reset();
  gpu_probe_.reset();
  rdma_ends_.clear();
  ranks_.reset();
  activity_ = {};
}

void DeviceAgent::import_torch(Duration limit, const Respond& respond) {
  if (torch_) return respond(*torch_);
  awaits_torch_ = respond;
  activity_ = "Trying the job's PyTorch";
  if (import_) return;
  const auto& launch = group_->self().launch;
  const auto backends = launch.tests_support() ? std::vector{Backend::gloo} : std::vector<Backend>{};
  import_ = std::make_unique<TorchProbe>(loop_, launch.python, backends, std::vector<int>{}, Changes{}, limit,
                                         [this](TorchView view) {
                                           torch_ = std::move(view);
                                           activity_ = {};
                                           if (awaits_torch_) std::exchange(awaits_torch_, nullptr)(*torch_);
                                         });
}

void DeviceAgent::run(const TorchRequest& request, const Respond& respond) {
  const auto& python = group_->self().launch.python;
  if (python.empty() || request.backends.size() > 2 || request.gpus.size() > 2 || !has_gpus(request.gpus) ||
      !is_permitted(request.changes)) {
    return respond(Nothing{});
  }
  if (request.gpus.empty()) return import_torch(bounded(request.limit), respond);
  activity_ = "Trying the job's PyTorch on CUDA tensors";
  torch_probe_ = std::make_unique<TorchProbe>(loop_, python, request.backends, request.gpus, request.changes,
                                              bounded(request.limit), respond);
}

void DeviceAgent::run(const NcclRequest& request, const Respond& respond) {
  if (!is_permitted(request.changes)) return respond(Nothing{});
  const auto keep = [this, respond, is_as_it_is = request.changes.empty()](NcclView view) {
    if (is_as_it_is) nccl_ = view;
    respond(std::move(view));
  };
  nccl_probe_ = std::make_unique<NcclProbe>(loop_, group_->self().launch, torch_.value_or(TorchView{}), request.changes,
                                            bounded(request.limit), keep);
}

void DeviceAgent::run(const GpuRequest& request, const Respond& respond) {
  if (request.ordinals.empty() || !has_gpus(request.ordinals)) return respond(Nothing{});
  activity_ = "Testing the GPUs";
  gpu_probe_ =
      std::make_unique<GpuProbe>(loop_, request.ordinals, request.tests_peers, bounded(request.limit), respond);
}

void DeviceAgent::run(const HealthRequest& request, const Respond& respond) {
  if (!has_gpus(request.ordinals)) return respond(Nothing{});
  const auto& self = group_->self();
  const auto& cuda = self.host.cuda;
  Strings bus_ids;
  for (const int ordinal : request.ordinals) add_unique(bus_ids, lower_case(cuda.gpu_at(ordinal)->bus_id));
  for (const auto& card : cuda.lacks_gpus() ? cuda.compute_cards() : std::vector<PciCard>{}) {
    if (!contains(cuda.started.value_or(Strings{}), card.bus_id)) add_unique(bus_ids, card.bus_id);
  }
  if (bus_ids.empty()) return respond(Nothing{});
  if (std::exchange(watched_, bus_ids) != bus_ids) health_.emplace(loop_, bus_ids, self.launch.smoke.has_value());
  activity_ = "Reading the GPUs' health";
  health_->read(bounded(request.limit), respond);
}

void DeviceAgent::run(const RdmaOpenRequest& request, const Respond& respond) {
  const auto& self = group_->self();
  rdma_ends_.erase(request.key);
  if (gid_of(&self, request.rail) == nullptr || rdma_ends_.size() >= most_rdma_ends) return respond(Nothing{});
  activity_ = "Testing RDMA";
  rdma_ends_.try_emplace(request.key, loop_, self.host.rdma.ports[request.rail.port], request.rail.gid_index,
                         nccl_.settings, request.is_source, bounded(request.limit), respond);
}

void DeviceAgent::run(const RdmaConnectRequest& request, const Respond& respond) {
  const Member* peer = group_->member(request.member);
  const Gid* gid = gid_of(peer, request.rail);
  if (gid == nullptr || !rdma_ends_.contains(request.key) || !is_one_of(request.mtu, {256, 512, 1024, 2048, 4096})) {
    return respond(Nothing{});
  }
  rdma_ends_.at(request.key)
      .connect({peer->host.rdma.ports[request.rail.port], *gid, request.ticket, request.mtu}, respond);
}

void DeviceAgent::run(const RdmaRunRequest& request, const Respond& respond) {
  if (!rdma_ends_.contains(request.key)) return respond(Nothing{});
  rdma_ends_.at(request.key).run(respond);
}

bool DeviceAgent::has_gpus(const std::vector<int>& ordinals) const {
  const auto count = group_->self().host.cuda.gpus.size();
  return std::cmp_less_equal(ordinals.size(), limits::ranks_a_node) &&
         std::ranges::all_of(ordinals, [&](int ordinal) { return ordinal >= 0 && std::cmp_less(ordinal, count); });
}

bool DeviceAgent::is_feasible(const RankPlace& place) const {
  const auto& self = group_->self();
  const bool fits = place.ranks >= 1 && place.ranks <= std::max(self.launch.local_ranks, 2) && place.world_size >= 1 &&
                    place.world_size <= limits::ranks && place.first_rank >= 0 &&
                    place.first_rank <= place.world_size - place.ranks;
  if (!fits || !has_gpus(place.gpus) || !is_permitted(place.changes) || !is_asked_of(self, place)) return false;
  if (place.fabric == Fabric::gloo_ibverbs) return gid_of(&self, place.rail) != nullptr;
  // With NCCL_COMM_ID, it would use the job's own port whatever the tickets say.
  return place.fabric != Fabric::nccl ||
         (nccl_.version != 0 && !nccl_.settings.has("NCCL_COMM_ID") && std::cmp_equal(place.gpus.size(), place.ranks));
}

void DeviceAgent::run(const OpenRanksRequest& request, const Respond& respond) {
  if (!is_feasible(request.place)) return respond(Nothing{});
  ranks_.reset();
  place_ = request.place;
  activity_ = place_.engine                   ? ""
              : place_.fabric == Fabric::nccl ? "Running NCCL"
              : place_.gpus.empty()           ? ""
                                              : "Running Gloo on CUDA tensors";
  const auto& self = group_->self();
  const RankSetting setting{bounded(request.timeout),
                            sweep_of(self.launch).value_or(Sweep{}).method,
                            nccl_.path,
                            self.host.rdma.ports,
                            self.launch.training,
                            self.launch.python,
                            place_.is_timed ? self.launch.sweep.value_or(Sweep{}).split : Split{}};
  ranks_ = std::make_unique<RankPool>(loop_, place_, setting, respond);
}

bool DeviceAgent::leads_into_group(const Ticket& ticket, const Roster& roster) const {
  if (place_.has_only_ports_in_tickets() || ticket.empty()) return true;
  if (place_.fabric == Fabric::nccl) {
    const auto root = root_in_ticket(ticket, {nccl_.version});
    return root && (root->is_loopback() || has_address(roster, *root));
  }
  const auto gid = gid_in_ticket(ticket);
  return gid && std::ranges::any_of(roster, [&](const Member& member) { return has_gid(member, *gid); });
}

void DeviceAgent::run(const RunRanksRequest& request, const Respond& respond) {
  const auto roster = group_->roster();
  const auto in_group = [&](const IpAddress& address) { return address.is_loopback() || has_address(roster, address); };
  const auto lead_into_group = [&](const Tickets& tickets) {
    return std::ranges::all_of(tickets, [&](const Ticket& ticket) { return leads_into_group(ticket, roster); });
  };
  const bool allowed = ranks_ && std::cmp_less_equal(request.addresses.size(), limits::ranks) &&
                       std::ranges::all_of(request.addresses, in_group) &&
                       std::ranges::all_of(request.tickets, lead_into_group);
  if (!allowed || !ranks_->run(request.addresses, request.tickets, respond)) respond(Nothing{});
}

void DeviceAgent::run(const TaskRequest& request, const Respond& respond) {
  const auto sweep = sweep_of(group_->self().launch);
  auto task = request.task;
  task.limit = bounded(task.limit);
  activity_ = {};
  const bool is_asked_for = place_.engine ? task.round && task.round->steps <= limits::records
                                          : sweep && !task.round && is_within(task, *sweep, place_.world_size);
  if (!is_asked_for || !ranks_ || !ranks_->perform(task, respond)) respond(Nothing{});
}

}  // namespace ddpdoctor
