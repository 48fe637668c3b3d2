#include <utility>

#include "diagnosis/gpu/rules.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view one_rank_a_gpu =
    "Start one rank for each GPU, each with its own LOCAL_RANK, and call torch.cuda.set_device(LOCAL_RANK) first.";

class AssignmentRules {
 public:
  explicit AssignmentRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        ordinals_(gpu_ordinals(roster_)),
        first_ranks_(first_ranks(roster_)),
        has_nccl_(uses_nccl(roster_)) {}

  std::optional<Finding> judge(const Positions& members) const {
    if (!std::ranges::all_of(members, [&](Position i) { return has_gpu(roster_[i]); })) return std::nullopt;
    auto finding = missing_gpu(members);
    if (!finding) finding = shared_gpu(members);
    if (!finding) finding = hidden_ordinal(members);
    if (finding) finding->nodes = {roster_[members.front()].node};
    return finding;
  }

 private:
  std::size_t gpus_of(const Positions& members) const {
    std::set<std::string_view> all;
    for (const auto i : members) {
      for (const auto& gpu : roster_[i].host.cuda.gpus) all.insert(gpu.uuid);
    }
    return all.size();
  }

  Finding too_many_ranks(const Positions& members) const {
    const auto& member = roster_[members.front()];
    Finding finding{.code = Code::gpu_assignment,
                    .summary = "There are more ranks than GPUs",
                    .evidence = {fmt::format("{} has {} and {}", member.node,
                                             count_of(static_cast<std::size_t>(ranks_of(roster_, members)), "rank"),
                                             count_of(gpus_of(members), "visible GPU"))},
                    .fix = {.text = "Start no more ranks on a node than it has GPUs (--nproc-per-node=gpu). If the job "
                                    "needs no GPU, pass --device cpu."},
                    .symptom = R"("invalid device ordinal" or "Duplicate GPU detected")"};
    if (const auto mask = value_of(member.launch.variables, "CUDA_VISIBLE_DEVICES"); !mask.empty()) {
      finding.evidence.front() += ", with CUDA_VISIBLE_DEVICES=" + shown(mask);
    }
    return finding;
  }

  std::optional<Finding> missing_gpu(const Positions& members) const {
    const auto* lacking = first_where(members, [&](Position i) {
      return std::cmp_greater_equal(ordinals_[i].back(), roster_[i].host.cuda.gpus.size());
    });
    if (lacking == nullptr) return std::nullopt;
    if (std::cmp_greater(ranks_of(roster_, members), gpus_of(members))) return too_many_ranks(members);
    const auto& member = roster_[*lacking];
    return Finding{
        .code = Code::gpu_assignment,
        .summary = "A rank's LOCAL_RANK names a GPU that it can't see",
        .evidence = {fmt::format("Rank {} on {} uses GPU {}, but can see only {}", first_ranks_[*lacking], member.node,
                                 ordinals_[*lacking].back(), count_of(member.host.cuda.gpus.size(), "GPU"))},
        .fix = {.text = "Count LOCAL_RANK from 0 on each node, and let each rank see all of the job's GPUs."},
        .symptom = R"("invalid device ordinal")"};
  }

  // NCCL refuses a GPU twice on what it takes for one host.
  bool is_refused(Position one, Position other) const {
    if (!has_nccl_) return false;
    if (facts_.exam.nccl.empty()) return true;
    const auto& view = facts_.exam.nccl[one];
    const bool may_share =
        NcclVersion{view.job_version}.is_at_least(30) && view.settings.number("NCCL_MULTI_RANK_GPU_ENABLE") != 0;
    return view.host_id == facts_.exam.nccl[other].host_id && !may_share;
  }

  std::optional<Finding> shared_gpu(const Positions& members) const {
    std::multimap<std::string_view, Position> users;
    // Before 2.30, NCCL takes two MIG parts of one GPU for the same.
    const bool goes_by_bus = has_nccl_ && !facts_.exam.nccl.empty() &&
                             !NcclVersion{facts_.exam.nccl[members.front()].job_version}.is_at_least(30);
    const auto identity = goes_by_bus ? &Gpu::bus_id : &Gpu::uuid;
    std::optional<Finding> found;
    for (const auto i : members) {
      for (const int ordinal : ordinals_[i]) {
        const auto& gpu = roster_[i].host.cuda.gpus[static_cast<std::size_t>(ordinal)];
        for (auto [user, end] = users.equal_range(gpu.*identity); user != end; ++user) {
          const bool breaks = gpu.is_exclusive || is_refused(user->second, i);
          found = Finding{
              .code = Code::gpu_assignment,
              .severity = breaks ? Severity::error : Severity::warning,
              .summary = breaks ? "Two ranks use the same GPU" : "Two ranks share a GPU, and take turns on it",
              .evidence = {fmt::format("Ranks {} and {} on {} both use the GPU at {}", first_ranks_[user->second],
                                       first_ranks_[i], roster_[i].node, gpu.bus_id)},
              .fix = {.text = std::string(one_rank_a_gpu)},
              .symptom = R"("Duplicate GPU detected", or from NCCL 2.30, "Multiple Ranks are using the same GPU")"};
          const bool all_are_visible = std::ranges::none_of(
              members, [&](Position each) { return roster_[each].launch.variables.contains("CUDA_VISIBLE_DEVICES"); });
          if (breaks)
            return all_are_visible && std::cmp_greater(ranks_of(roster_, members), gpus_of(members))
                       ? too_many_ranks(members)
                       : found;
        }
        users.emplace(gpu.*identity, i);
      }
    }
    return found;
  }

  std::optional<Finding> hidden_ordinal(const Positions& members) const {
    const auto* odd =
        first_where(members, [&](Position i) { return roster_[i].launch.local_rank > 0 && ordinals_[i].front() == 0; });
    if (odd == nullptr) return std::nullopt;
    return Finding{
        .code = Code::gpu_assignment,
        .severity = Severity::warning,
        .summary =
            "Each rank sees only its own GPU, so a script that uses cuda:LOCAL_RANK fails, and NCCL may lose peer "
            "access",
        .evidence = {fmt::format("Rank {} on {} has LOCAL_RANK={}, but can see only cuda:0", first_ranks_[*odd],
                                 roster_[*odd].node, *roster_[*odd].launch.local_rank)},
        .fix = {.text =
                    "Let each rank see all of the job's GPUs: in Slurm, --gpus-per-node in place of --gpus-per-task."}};
  }

  const ClusterFacts& facts_;
  const Roster& roster_;
  std::vector<std::vector<int>> ordinals_;
  std::vector<int> first_ranks_;
  bool has_nccl_;
};

}  // namespace

Findings gpu_findings(const ClusterFacts& facts) {
  auto findings = gpu_driver_findings(facts);
  if (!uses_cuda(facts.roster)) return findings;
  const auto at_fault = nodes_with_errors(findings);
  const AssignmentRules rules(facts);
  for (const auto& members : members_by_node(facts.roster)) {
    auto found = at_fault.contains(facts.roster[members.front()].node) ? std::nullopt : rules.judge(members);
    if (found) add_or_join(findings, std::move(*found));
  }
  append(findings, gpu_health_findings(facts, facts.devices.health));
  append(findings, gpu_copy_findings(facts));
  return findings;
}

}  // namespace ddpdoctor
