
#include <algorithm>
#include <utility>

#include "diagnosis/gpu/rules.h"
#include "diagnosis/nccl/readiness.h"
#include "facts/launch/job.h"
#include "predict/workarounds.h"
#include "system/containers.h"
#include "trials/examine.h"
#include "trials/rank_trial.h"

namespace ddpdoctor {
namespace {

class DeviceExamination {
 public:
  DeviceExamination(Inquiry& inquiry, ClusterFacts& facts)
      : inquiry_(inquiry),
        facts_(facts),
        roster_(facts.roster),
        devices_(facts.devices),
        nodes_(members_by_node(roster_)),
        ordinals_(gpu_ordinals(roster_)) {}

  void run() {
    const bool tests_support = facts_.launch().tests_support();
    if (uses_cuda(roster_)) keep(devices_.health, read_gpu_health(inquiry_));
    if (uses_cuda(roster_)) keep(devices_.copies, copies());
    test_rdma();
    if (tests_support) test_gloo(Tensors::cpu);
    if (tests_support && uses_cuda(roster_)) test_gloo(Tensors::cuda);
    if (uses_nccl(roster_)) try_nccl(inquiry_, facts_);
    test_logged_rails();
    if (tests_support && uses_cuda(roster_)) keep(devices_.torch, torch_on_gpus());
  }

 private:
  template <class Target, class Value>
  void keep(Target& target, Value value) {
    if (inquiry_.confirm()) target = std::move(value);
  }

  std::vector<GpuCopies> copies() {
    auto tested = gpus_to_test(roster_);  // one process has all of a node's pairs
    const auto held = nodes_left_alone(facts_);
    for (Position i = 0; i < roster_.size(); ++i) {
      if (held.contains(roster_[i].node)) tested[i].clear();
    }
    return test_copies(inquiry_, facts_, tested);
  }

  void test_rdma() {
    const auto rails = chosen_rails(roster_, facts_.exam.nccl);
    if (nodes_.size() == 1 || std::ranges::all_of(rails, &std::vector<Rail>::empty)) return;
    keep(devices_.rdma, survey_rdma(inquiry_, rails));
    const auto automatic = rails_with_automatic_gids(roster_, facts_.exam.nccl);
    if (devices_.rdma && !devices_.rdma->has_passed() && automatic != rails) {
      keep(devices_.rdma_remedy, survey_rdma(inquiry_, automatic));
    }
  }

  // NCCL's own word counts for more than the prediction, which a made-up PCI tree or a plugin can foil.
  void test_logged_rails() {
    const auto logged = logged_rails(facts_);
    if (!logged.empty() && (!devices_.rdma || devices_.rdma->rails != logged))
      keep(devices_.rdma, survey_rdma(inquiry_, logged));
  }

  // The first two that its ranks take.
  std::vector<int> own_gpus(Position member) const {
    auto ordinals = ordinals_[member];
    ordinals.resize(std::min<std::size_t>(ordinals.size(), 2));
    return ordinals;
  }

  // On each node by itself, so that the cost doesn't grow with the group, and a fault names its node.
  void test_gloo(Tensors tensors) {
    const auto* working = facts_.exam.working_addresses();
    if (working == nullptr) return;
    const NcclReadiness readiness(facts_);
    std::vector<RankGroup> groups;
    for (const auto& members : nodes_) {
      if (tensors == Tensors::cuda && !readiness.has_working_gpus(members)) continue;
      const auto i = members.front();
      groups.push_back({{i,
                         {.address = working->survey.plan[i].front().address,
                          .gpus = tensors == Tensors::cuda ? own_gpus(i) : std::vector<int>{},
                          .finds_gaps = true,
                          .ranks = 2,
                          .world_size = 2}}});
    }
    auto all = devices_.gloo;
    const auto runs = run_groups(inquiry_, groups);
    for (std::size_t i = 0; i < runs.size(); ++i) all.push_back({groups[i].front().member, tensors, runs[i]});
    keep(devices_.gloo, std::move(all));
  }

  std::vector<TorchView> torch_on_gpus() {
    if (facts_.exam.torch.empty()) return {};
    const NcclReadiness readiness(facts_);
    std::vector<Pending<TorchView>> answers(roster_.size(), std::make_shared<std::optional<TorchView>>(TorchView{}));
    for (const auto& members : nodes_) {
      const auto i = members.front();
      if (facts_.exam.torch[i].cuda_version == 0 || !readiness.has_working_gpus(members)) continue;
      TorchRequest request{{Backend::gloo}, own_gpus(i), {}, inquiry_.timing().timeout};
      const bool can_share = !roster_[i].host.cuda.gpus[static_cast<std::size_t>(request.gpus.front())].is_exclusive;
      if (request.gpus.size() == 1 && can_share) request.gpus.push_back(request.gpus.front());
      // Where NCCL itself fails, PyTorch could only fail with it.
      const auto* trial =
          first_where(devices_.nccl_nodes, [&](const NcclTrial& each) { return each.members == members; });
      if (trial != nullptr && trial->has_passed()) request.changes = changes_in_force(facts_, *trial, i);
      if (uses_nccl(roster_) && (trial == nullptr || trial->has_passed()))
        request.backends.insert(request.backends.begin(), Backend::nccl);
      answers[i] = inquiry_.ask(i, request);
    }
    return inquiry_.collect(answers);
  }

  Inquiry& inquiry_;
  ClusterFacts& facts_;
  const Roster& roster_;
  DeviceExam& devices_;
  std::vector<Positions> nodes_;
  std::vector<std::vector<int>> ordinals_;
};

}  // namespace

std::vector<HealthView> read_gpu_health(Inquiry& inquiry) {
  const auto tested = gpus_to_test(inquiry.roster());
  std::vector<Pending<HealthView>> answers;
  answers.reserve(tested.size());
  for (Position i = 0; i < tested.size(); ++i)
    answers.push_back(inquiry.ask(i, HealthRequest{tested[i], inquiry.timing().timeout + 5s}));
  return inquiry.collect(answers);
}

std::vector<GpuCopies> test_copies(Inquiry& inquiry, const ClusterFacts& facts,
                                   const std::vector<std::vector<int>>& ordinals) {
  const auto timeout = inquiry.timing().timeout;
  const bool has_nccl = uses_nccl(facts.roster);
  std::vector<Pending<GpuCopies>> answers;
  answers.reserve(ordinals.size());
  for (Position i = 0; i < ordinals.size(); ++i)
    answers.push_back(
        inquiry.ask(i, GpuRequest{ordinals[i], has_nccl && !facts.exam.nccl[i].settings.has_no_p2p(), timeout}));
  inquiry.wait([&] { return all_in(answers); }, timeout);
  return inquiry.collect(answers);
}

void examine_devices(Inquiry& inquiry, ClusterFacts& facts) {
  if (!facts.exam.nccl.empty() && !inquiry.is_disturbed()) DeviceExamination(inquiry, facts).run();
}

}  // namespace ddpdoctor
