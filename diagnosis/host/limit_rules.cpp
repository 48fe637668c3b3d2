#include <utility>

#include "diagnosis/host/rules.h"
#include "predict/cores.h"

namespace ddpdoctor {
namespace {

class HostRules {
 public:
  explicit HostRules(const ClusterFacts& facts)
      : facts_(facts),
        roster_(facts.roster),
        has_nccl_(uses_nccl(roster_)),
        has_cuda_(uses_cuda(roster_)),
        ranks_(total_ranks(roster_)),
        first_ranks_(first_ranks(roster_)) {}

  // NVIDIA advises a gigabyte. NCCL can do without where its GPUs have peer access, but data loaders can't.
  std::optional<Finding> shm(const Positions& members) const {
    constexpr Bytes advised = 1000 << 20;
    if (!has_nccl_ || ranks_of(roster_, members) < 2) return std::nullopt;
    const auto* worst = first_where(members, [&](Position i) { return resources(i).shm_free < advised; });
    if (worst == nullptr) return std::nullopt;
    const auto free = resources(*worst).shm_free;
    return Finding{
        .code = Code::shm_too_small,
        .severity = Severity::warning,
        .summary = "/dev/shm has under 1 GB free, which NCCL between local ranks and DataLoader's workers can use up",
        .evidence = {fmt::format("{}: {}", roster_[*worst].node,
                                 free ? bytes_text(*free) + " free" : "it can't be written")},
        .fix = {.text = "Start the container with --shm-size=8g or --ipc=host; in Kubernetes, mount an emptyDir of "
                        "medium Memory there."}};
  }

  std::optional<Finding> open_files(const Positions& members) const {
    constexpr std::uint64_t of_python = 8;
    for (const auto i : members) {
      const auto& [soft, hard] = resources(i).open_files;
      const auto meshes =
          facts_.exam.profiles.empty() ? 1 : std::max<std::size_t>(facts_.exam.profiles[i].gloo.devices.size(), 1);
      const auto peers = static_cast<std::uint64_t>(ranks_ - 1);
      const bool serves_store =
          first_ranks_[i] == 0 && !roster_[i].launch.agent_store && roster_[i].launch.uses_tcp_store();
      // torchrun's store is a process of its own, with a limit of its own.
      const auto needed =
          (peers * (meshes + (serves_store && roster_[i].launch.launcher == Launcher::ranks ? 1 : 0))) + of_python;
      // A job has several process groups, and files of its own.
      const auto ample = 2 * needed;
      if (!soft || *soft >= ample) continue;
      const bool can_raise = !hard || *hard >= ample;
      Finding finding{
          .code = Code::file_limit,
          .severity = *soft < needed && !has_nccl_ ? Severity::error : Severity::warning,
          .summary =
              fmt::format("The limit on open files is low for {} ranks, as Gloo keeps a connection to each", ranks_),
          .evidence = {fmt::format("{} allows {}, and one process group needs about {}", roster_[i].node, *soft,
                                   needed)},
          .fix = {.text =
                      can_raise
                          ? "Raise it in the shell that starts the job."
                          : "Ask the administrator to raise nofile (limits.conf, LimitNOFILE, or --ulimit nofile)."}};
      if (can_raise) finding.fix.commands = {R"x(ulimit -Sn "$(ulimit -Hn)")x"};
      if (can_raise && facts_.exam.gloo_passed())
        finding.fix.mark_tried(gloo_proof({.ranks = ranks_}));  // the doctor raises its own
      return finding;
    }
    return std::nullopt;
  }

  std::optional<Finding> cpus(const Positions& members) const {
    std::set<std::size_t> allowed;
    for (const auto i : members) {
      for (const auto cpu : allowed_cpus(resources(i))) allowed.insert(cpu);
    }
    const auto ranks = static_cast<std::size_t>(ranks_of(roster_, members));
    const int online = resources(members.front()).online_cpus;
    // NCCL's proxy thread spins beside each rank's own. CPU ranks that share a few cores may be meant to.
    const bool is_starved = has_cuda_ ? allowed.size() < ranks * (has_nccl_ && spans_nodes(roster_) ? 2 : 1)
                                      : allowed.size() == 1 && ranks > 1;
    if (allowed.empty() || !is_starved || std::cmp_greater_equal(allowed.size(), online)) return std::nullopt;
    return Finding{
        .code = Code::cpu_binding,
        .severity = Severity::warning,
        .summary = "The ranks are bound to too few CPUs, so they will compete for CPU time",
        .evidence = {fmt::format("{} lets {} use {} of its {}", roster_[members.front()].node, count_of(ranks, "rank"),
                                 allowed.size(), count_of(static_cast<std::size_t>(online), "CPU"))},
        .fix = {.text = "Give srun --cpus-per-task, or mpirun --bind-to none; or widen taskset or --cpuset-cpus."}};
  }

  std::optional<Finding> memory(const Positions& members) const {
    if (roster_[members.front()].launch.sweep) return std::nullopt;  // a sweep is cut to fit
    const Bytes a_rank = has_cuda_ ? 1 << 30 : 256 << 20;            // about what importing PyTorch takes
    std::map<std::string_view, Bytes> sharers;
    for (const auto i : members) {
      const auto ranks = sharers[resources(i).cgroup_id] += static_cast<Bytes>(roster_[i].launch.local_ranks);
      const auto free = resources(i).cgroup_memory;
      if (!free || *free >= ranks * a_rank) continue;
      return Finding{
          .code = Code::host_out_of_memory,
          .severity = Severity::warning,
          .summary = fmt::format("The cgroup leaves under {} for each rank, which PyTorch alone can use up",
                                 bytes_text(a_rank)),
          .evidence = {fmt::format("{}: {} for {}", roster_[i].node, bytes_text(*free), count_of(ranks, "rank"))},
          .fix = {.text = "Ask for more memory: --mem in Slurm, --memory in Docker, or the pod's limit."}};
    }
    return std::nullopt;
  }

 private:
  const Resources& resources(Position member) const { return *roster_[member].host.resources; }

  const ClusterFacts& facts_;
  const Roster& roster_;
  bool has_nccl_;
  bool has_cuda_;
  int ranks_;
  std::vector<int> first_ranks_;
};

}  // namespace

Findings host_findings(const ClusterFacts& facts) {
  if (!std::ranges::all_of(facts.roster, [](const Member& member) { return member.host.resources.has_value(); }))
    return {};
  const HostRules rules(facts);
  Findings findings;
  for (const auto rule : {&HostRules::shm, &HostRules::open_files, &HostRules::cpus, &HostRules::memory}) {
    for (const auto& members : members_by_node(facts.roster)) {
      auto found = (rules.*rule)(members);
      if (!found) continue;
      found->nodes = {facts.roster[members.front()].node};
      add_or_join(findings, std::move(*found));
    }
  }
  return findings;
}

}  // namespace ddpdoctor
