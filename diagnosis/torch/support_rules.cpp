

#include "diagnosis/launch/rules.h"
#include "diagnosis/ranks/rules.h"
#include "diagnosis/torch/rules.h"
#include "diagnosis/torch/support_matrix.h"

namespace ddpdoctor {
namespace {

class SupportRules {
 public:
  explicit SupportRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        backend_(backend_of(roster_)),
        tensors_(tensors_of(roster_)),
        needs_cuda_(!has_only_cpu_pytorch(facts)) {}

  std::optional<Finding> install(Position member) const {
    const auto& [node, launch] = std::tie(roster_[member].node, roster_[member].launch);
    if (facts_.exam.torch.empty() || launch.python.empty()) return std::nullopt;
    const auto& torch = facts_.exam.torch[member];
    if (torch.version.empty()) {
      if (torch.timed_out || torch.error.empty()) return std::nullopt;
      const bool is_odd =
          std::ranges::any_of(facts_.exam.torch, [](const TorchView& each) { return !each.version.empty(); });
      auto finding =
          known_cause(torch.error)
              .value_or(Finding{.code = is_odd ? Code::environment_mismatch : Code::backend_unavailable,
                                .summary = fmt::format("{} has no PyTorch that can be imported", shown(launch.python)),
                                .fix = {.text = "Give --python the job's own interpreter, or install PyTorch there."}});
      finding.evidence = {fmt::format("{}: {}", node, torch.error)};
      return finding;
    }
    auto wanted = backends_named(launch);
    std::erase_if(wanted, [](const std::string& name) { return !contains(known_backends(), name); });
    wanted.emplace_back(name_of(backend_));
    const auto* lacking = first_where(wanted, [&](const std::string& name) { return !contains(torch.backends, name); });
    const bool may_need_no_cuda = tensors_ == Tensors::cpu || !roster_[member].host.cuda.other_accelerators.empty();
    if (lacking == nullptr && (may_need_no_cuda || torch.cuda_version != 0)) return std::nullopt;
    const bool is_optional = tensors_ == Tensors::cuda && !needs_cuda_ && contains(torch.backends, "gloo");
    return Finding{
        .code = lacking != nullptr ? Code::backend_unavailable : Code::tensor_unsupported,
        .severity = is_optional ? Severity::warning : Severity::error,
        .summary = fmt::format("The job's PyTorch was built without {}", lacking != nullptr ? *lacking : "CUDA"),
        .evidence = {fmt::format("{}: PyTorch {} has {}", node, torch.version,
                                 torch.backends.empty() ? "no back end" : list_of(torch.backends))},
        .fix = {.text = contains(torch.backends, "gloo") ? "Install a build that has it, or use gloo with CPU tensors."
                                                         : "Install a build that has torch.distributed."},
        .symptom = lacking != nullptr ? R"("Distributed package doesn't have ... built in")"
                                      : R"("Torch not compiled with CUDA enabled")"};
  }

  // DistributedDataParallel needs these two, on floats. Other gaps are the matrix's business.
  std::optional<Finding> essentials(Position member) const {
    const auto* table = torch_table(facts_, member, backend_, tensors_);
    if (table == nullptr) return std::nullopt;
    const auto* gap = first_where(table->gaps, [](const Gap& each) {
      return each.fault == CellFault::refused && each.type == DataType::float32 &&
             is_one_of(each.collective, {Collective::allreduce, Collective::broadcast});
    });
    if (gap == nullptr) return std::nullopt;
    auto finding =
        known_cause(gap->reason)
            .value_or(Finding{
                .code = Code::tensor_unsupported,
                .summary = fmt::format("The job's PyTorch can't run {} on {} tensors with {}", name_of(gap->collective),
                                       name_of(tensors_), name_of(backend_)),
                .fix = {.text = "Read the quoted error, and reinstall PyTorch in a build that suits this node."},
                .symptom = ""});
    finding.evidence = {fmt::format("{}: {}", roster_[member].node, gap->reason)};
    return finding;
  }

  std::optional<Finding> wrong_values(Position member) const {
    Strings evidence;
    const auto add = [&](const std::vector<Gap>& gaps, Backend backend, Tensors tensors) {
      const auto* gap = first_where(gaps, [](const Gap& each) { return each.fault == CellFault::wrong; });
      if (gap == nullptr) return;
      evidence.push_back(fmt::format("{}: {} of {} with {} on {} tensors: {}", roster_[member].node,
                                     name_of(gap->collective), type_name(gap->type), name_of(backend), name_of(tensors),
                                     gap->reason));
    };
    for (const auto backend : all_values<Backend>()) {
      for (const auto tensors : all_values<Tensors>()) {
        if (const auto* table = torch_table(facts_, member, backend, tensors)) add(table->gaps, backend, tensors);
        if (const auto* run = own_run(facts_, member, backend, tensors); run != nullptr && run->gaps)
          add(*run->gaps, backend, tensors);
      }
    }
    if (evidence.empty()) return std::nullopt;
    return Finding{
        .code = Code::data_corruption,
        .summary = "A collective between ranks of one node gives wrong values",
        .evidence = evidence,
        .fix = {.text = "Try another version of that library. If the fault stays with the node, keep jobs off it."}};
  }

 private:
  const ClusterFacts& facts_;
  const Roster& roster_;
  Backend backend_;
  Tensors tensors_;
  bool needs_cuda_;
};

}  // namespace

bool has_only_cpu_pytorch(const ClusterFacts& facts) {
  const auto& views = facts.exam.torch;
  return std::ranges::none_of(facts.roster, demands_gpu, &Member::launch) &&
         std::ranges::any_of(views, [](const TorchView& torch) { return !torch.version.empty(); }) &&
         std::ranges::all_of(views, [](const TorchView& torch) { return torch.cuda_version == 0; });
}

Findings support_findings(const ClusterFacts& facts) {
  const SupportRules rules(facts);
  Findings findings;
  for (const auto rule : {&SupportRules::install, &SupportRules::essentials, &SupportRules::wrong_values}) {
    add_for_each_member(findings, facts.roster, [&](Position i) { return (rules.*rule)(i); });
  }
  for (auto& finding : findings) finding.is_about_pytorch = finding.code != Code::data_corruption;
  for (const auto& local : facts.devices.gloo) {
    for (auto& finding : rank_failure_findings(facts.roster, local.run.failures, Backend::gloo)) {
      finding.nodes = {facts.roster[local.member].node};
      finding.summary = fmt::format("Gloo fails on {} tensors between two ranks of one node", name_of(local.tensors));
      add_or_join(findings, std::move(finding));
    }
  }
  return findings;
}

}  // namespace ddpdoctor
