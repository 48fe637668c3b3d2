

#include "diagnosis/torch/rules.h"
#include "diagnosis/train/rules.h"
#include "predict/workarounds.h"

namespace ddpdoctor {

std::vector<Engine> engines_of(const RunFacts& facts) {
  const auto& training = facts.launch().training;
  if (!training) return {};
  if (!training->engines.empty()) return training->engines;
  const auto& views = facts.exam.torch;
  const bool has_cuda = !views.empty() && std::ranges::count(views, 0, &TorchView::cuda_version) == 0;
  const bool wants_gpus = std::ranges::all_of(
      facts.roster, [](const Member& member) { return has_gpu(member) && member.launch.device != "cpu"; });
  return {has_cuda && wants_gpus ? Engine::torch : Engine::native};
}

TrainRun unstarted_run(const RunFacts& facts, Engine engine) {
  const auto& roster = facts.roster;
  const bool can_use_gpus = engine == Engine::native || !has_only_cpu_pytorch(facts);
  return {.engine = engine,
          .backend = can_use_gpus && uses_nccl(roster) ? Backend::nccl : Backend::gloo,
          .tensors = can_use_gpus && uses_cuda(roster) ? Tensors::cuda : Tensors::cpu,
          .paces = std::vector<RankPace>(static_cast<std::size_t>(total_ranks(roster)))};
}

std::string why_no_training(const RunFacts& facts, const Findings& findings, Engine engine) {
  if (agreed_training(facts.roster) == nullptr) return "needs settings and data that suit the whole group";
  // The native engine needs nothing of the job's PyTorch.
  const auto breaks_the_group = [&](const Finding& finding) { return finding.is_error() && !finding.is_about_pytorch; };
  const auto run = unstarted_run(facts, engine);
  auto why = why_no_ranks(facts, run.backend, run.tensors, std::ranges::any_of(findings, breaks_the_group));
  if (!why.empty()) return why;
  const auto* trial = whole_nccl_trial(facts);
  if (run.backend == Backend::nccl && (!trial->has_passed() || !trial->workarounds().empty()))
    return "needs a working NCCL";
  if (engine == Engine::native) return "";
  const auto& views = facts.exam.torch;
  if (std::ranges::any_of(findings, &Finding::is_error)) return "needs a working PyTorch";
  const bool was_imported =
      !views.empty() && std::ranges::none_of(views, [](const TorchView& view) { return view.version.empty(); });
  return was_imported ? "" : "PyTorch was not imported in time; raise --timeout";
}

}  // namespace ddpdoctor
