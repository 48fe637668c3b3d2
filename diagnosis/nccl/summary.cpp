
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/nccl/rules.h"
#include "diagnosis/network/rules.h"
#include "diagnosis/torch/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {
namespace {

std::string library_text(const std::vector<NcclView>& views) {
  Strings versions;
  Strings paths;
  for (const auto& view : views) {
    if (view.version != 0) add_unique(versions, NcclVersion{view.version}.text());
    add_unique(paths, view.path);
  }
  if (versions.empty()) return "predicted";
  return list_of(versions, 3) + (paths.size() == 1 ? " at " + paths.front() : "");
}

}  // namespace

StageSummary nccl_stage(const ClusterFacts& facts) {
  const auto& exam = facts.exam;
  if (!exam.nccl_addresses) return skipped("not reached");
  const auto chosen =
      fmt::format("{}; {}", library_text(exam.nccl), choices_text(facts.roster, exam.nccl_addresses->plan));
  const auto* trial = whole_nccl_trial(facts);
  if (trial == nullptr) {
    const bool has_failed = !std::ranges::all_of(facts.devices.nccl_nodes, &NcclTrial::has_passed);
    const auto obstacle = NcclReadiness(facts).obstacle(everyone(facts.roster));
    return {has_failed,
            fmt::format("{}; {}", chosen,
                        has_failed         ? "it fails within a node"
                        : obstacle.empty() ? "not run"
                                           : "not run: " + obstacle),
            !has_only_cpu_pytorch(facts), true};
  }
  if (!trial->has_passed()) return {true, chosen + "; it fails"};
  const auto& run = trial->outcome();
  const bool has_workarounds =
      !trial->workarounds().empty() ||
      std::ranges::any_of(facts.devices.nccl_nodes, [](const NcclTrial& each) { return !each.workarounds().empty(); });
  const auto proof = fmt::format("{}; {}{}", chosen, has_workarounds ? "only with the fix, " : "", nccl_proof(run));
  const auto with = [](bool has, std::string_view way) { return has ? way : ""; };
  const bool has_nvls =
      run.has_nvls(Nvls::available) && !run.has_nvls(Nvls::unbound) && !run.has_nvls(Nvls::unavailable);
  const bool is_direct = run.has_gpudirect() && std::ranges::all_of(run.routes, [](const RankRoutes& own) {
                           return own.nics.empty() || std::ranges::any_of(own.nics, &NicUse::is_direct);
                         });
  return {true, fmt::format("{}, at up to {} MiB{}{}", proof, run.timed_bytes >> 20U, with(has_nvls, "; NVLS is on"),
                            with(is_direct, "; GPUDirect is on"))};
}

}  // namespace ddpdoctor
