#include "diagnosis/device_stages.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "diagnosis/gpu/presence_rules.h"
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/rules.h"
#include "diagnosis/torch/support_matrix.h"
#include "facts/launch/job.h"
#include "predict/workarounds.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

template <class Value>
void keep_least(std::optional<Value>& least, const std::optional<Value>& value) {
  if (value) least = std::min(least.value_or(*value), *value);
}

std::string gigabytes_text(Rate rate) { return fmt::format("{:.3g} GB/s", rate.gigabytes()); }

// "16 x NVIDIA H100, CUDA 12.4".
std::string gpus_text(const Roster& roster) {
  std::map<std::string, std::set<std::string_view>> by_name;
  Strings versions;
  for (const auto& member : roster) {
    for (const auto& gpu : member.host.cuda.gpus) by_name[gpu.name].insert(gpu.uuid);
    if (has_gpu(member)) add_unique(versions, cuda_version_text(member.host.cuda.version));
  }
  Strings kinds;
  for (const auto& [name, all] : by_name) kinds.push_back(fmt::format("{} x {}", all.size(), name));
  return fmt::format("{}, driver for CUDA {}", list_of(kinds, 3), list_of(versions, 3));
}

// "mlx5_0:1 and mlx5_1:1, InfiniBand at 400 Gbit/s, MTU 4096".
std::string rails_text(const RdmaView& rdma, const std::vector<Rail>& rails) {
  Strings names;
  for (const auto& rail : rails) names.push_back(rdma.ports[rail.port].name());
  const auto& port = rdma.ports[rails.front().port];
  return fmt::format("{}, {} at {}, MTU {}{}", list_of(names, 3), port.link_name(), rate_text(port.rate), port.mtu,
                     port.link == LinkLayer::ethernet ? fmt::format(", GID {}", rails.front().gid_index) : "");
}

// Empty where the node has none, or the driver shows them.
std::string why_gpus_are_untested(const Member& member) {
  const auto& cuda = member.host.cuda;
  if (has_other_accelerator(member)) return fmt::format("the doctor can't test {}s", cuda.other_accelerators.front());
  if (cuda.driver == Driver::hung) return "the CUDA driver did not answer in time";
  if (cuda.driver == Driver::ready || !should_have_gpu(member)) return "";
  return cuda.driver == Driver::left_out ? "this ddpdoctor was built without NVIDIA's headers, and can't use GPUs"
                                         : fmt::format("{} has an NVIDIA GPU, but no working CUDA driver", member.node);
}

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

StageSummary host_stage(const RunFacts& facts) {
  std::optional<Bytes> shm;
  std::optional<std::uint64_t> memlock;
  std::optional<std::uint64_t> files;
  std::optional<int> cpus;
  for (const auto& member : facts.roster) {
    const auto& resources = member.host.resources;
    if (!resources) return not_needed("not looked at");
    keep_least(shm, std::optional(resources->shm_free.value_or(0)));
    keep_least(memlock, resources->memlock.soft);
    keep_least(files, resources->open_files.soft);
    keep_least(cpus, std::optional(member.host.cpus));
  }
  return {true,
          fmt::format("{}{}, {} open files, /dev/shm {}, memlock {}", facts.roster.size() > 1 ? "at least " : "",
                      count_of(static_cast<std::size_t>(*cpus), "CPU"), files ? std::to_string(*files) : "unlimited",
                      bytes_text(*shm), memlock ? bytes_text(*memlock) : "unlimited")};
}

StageSummary gpu_stage(const RunFacts& facts) {
  const auto& roster = facts.roster;
  const bool may_be_used = uses_cuda(roster) || std::ranges::all_of(roster, leaves_choice, &Member::launch);
  for (const auto& member : roster) {
    if (auto why = why_gpus_are_untested(member); !why.empty()) return {false, std::move(why), may_be_used};
  }
  if (std::ranges::none_of(roster, has_gpu)) {
    const bool has_cards =
        std::ranges::any_of(roster, [](const Member& member) { return member.host.cuda.pci_cards > 0; });
    return not_needed(has_cards ? "no NVIDIA GPU that this job can use, so no CUDA or NCCL"
                                : "no NVIDIA GPU, so no CUDA or NCCL");
  }
  if (!uses_cuda(roster) && may_be_used)
    return skipped("only some nodes have a GPU; if the job needs none, say --device cpu");
  if (!uses_cuda(roster)) return not_needed(gpus_text(roster) + ", which this job doesn't use");
  std::optional<Rate> from_host;
  std::optional<Rate> between;
  bool has_pairs = false;
  for (const auto& copies : facts.devices.copies) {
    for (const auto& copy : copies) {
      has_pairs = has_pairs || copy.from;
      if (copy.outcome == CopyOutcome::passed) keep_least(copy.from ? between : from_host, std::optional(copy.rate));
    }
  }
  if (!from_host) return skipped("no copy to a GPU was completed");
  return {true, fmt::format("{}; slowest copy from the host {}{}", gpus_text(roster), gigabytes_text(*from_host),
                            between     ? ", between GPUs " + gigabytes_text(*between)
                            : has_pairs ? ", none between GPUs"
                                        : "")};
}

StageSummary rdma_stage(const RunFacts& facts) {
  const auto& roster = facts.roster;
  if (std::ranges::none_of(roster, [](const Member& member) { return member.host.rdma.has_hardware(); }))
    return not_needed("no RDMA device");
  if (facts.exam.nccl.empty()) return not_needed("not reached");
  const auto rails = chosen_rails(roster, facts.exam.nccl);
  const auto users = positions_where(roster, [&](Position i) { return !rails[i].empty(); });
  if (users.empty()) return not_needed("no RDMA port that NCCL would use");
  const auto text = fmt::format("{} has {}", roster[users.front()].node,
                                rails_text(roster[users.front()].host.rdma, rails[users.front()]));
  const auto& survey = facts.devices.rdma;
  if (!survey) return not_needed(text + "; a test needs two nodes");
  const bool is_needed = uses_nccl(roster) || uses_gloo_over_rdma(roster);
  std::optional<Rate> slowest;
  Latency longest{};
  std::size_t passed = 0;
  for (const auto& test : survey->tests) {
    if (test.result.outcome == RdmaOutcome::not_tried)
      return {false, text + "; some pairs could not be tried", is_needed};
    if (!test.has_passed()) continue;
    ++passed;
    keep_least(slowest, std::optional(test.result.bandwidth));
    longest = std::max(longest, test.result.latency);
  }
  if (survey->tests.empty()) return {false, text + "; no pair could be tested", false};
  const auto tests = fmt::format("{}; {} of {} pass", text, passed, count_of(survey->tests.size(), "connection"));
  return {true, slowest ? fmt::format("{}, at worst in {} and at {}", tests, latency_text(longest), rate_text(*slowest))
                        : tests};
}

StageSummary nccl_stage(const RunFacts& facts) {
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
  if (run.ranks == 1) return {true, proof};
  return {true, fmt::format("{}; bus bandwidth {} at {} MiB", proof, gigabytes_text(run.bus_bandwidth),
                            run.timed_bytes >> 20U)};
}

StageSummary support_stage(const RunFacts& facts) {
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
