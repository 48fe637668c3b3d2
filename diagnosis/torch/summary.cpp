
#include "diagnosis/launch/rules.h"
#include "diagnosis/torch/rules.h"
#include "diagnosis/torch/support_matrix.h"

namespace ddpdoctor {

StageSummary support_stage(const ClusterFacts& facts) {
  const auto& roster = facts.roster;
  if (const auto name = untested_backend(roster); !name.empty())
    return skipped(fmt::format("the doctor can't test {}", name));
  if (facts.exam.nccl.empty()) return not_needed("not reached");
  const bool is_cpu_job = has_only_cpu_pytorch(facts);
  const auto backend = uses_nccl(roster) && !is_cpu_job ? Backend::nccl : Backend::gloo;
  const auto tensors = uses_cuda(roster) && !is_cpu_job ? Tensors::cuda : Tensors::cpu;
  Strings versions;
  for (const auto& members : members_by_node(roster)) {
    const auto i = members.front();
    const auto* run = own_run(facts, i, backend, tensors);
    if (roster[i].launch.python.empty() || facts.exam.torch.empty()) {
      // Whatever kept it from being run has its own line.
      if (run == nullptr || !run->gaps)
        return not_needed(fmt::format("needs a working {}", backend == Backend::nccl ? "NCCL" : "Gloo"));
      continue;
    }
    const auto& torch = facts.exam.torch.at(i);
    const auto* table = torch_table(facts, i, backend, tensors);
    const auto is_unreached = [](const Gap& gap) {
      return gap.fault == CellFault::untested && gap.collective == Collective::allreduce;
    };
    if (!torch.version.empty()) add_unique(versions, torch.version);

    if (table == nullptr || std::ranges::any_of(table->gaps, is_unreached)) {
      const bool timed_out =
          torch.timed_out || table != nullptr || (!facts.devices.torch.empty() && facts.devices.torch[i].timed_out);
      return skipped(fmt::format("PyTorch on {} {}", roster[i].node,
                                 timed_out ? "did not answer in time; raise --timeout" : "could not be tried"));
    }
  }
  return {true, fmt::format("every collective and type tried on {} tensors in {} on each node", name_of(tensors),
                            !versions.empty()          ? "PyTorch " + list_of(versions, 3)
                            : backend == Backend::nccl ? "NCCL and Gloo"
                                                       : "Gloo")};
}

}  // namespace ddpdoctor
