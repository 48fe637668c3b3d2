
#include "diagnosis/ranks/rules.h"

namespace ddpdoctor {
namespace {

// One short allreduce is a rough measure, so only a gross lack counts, and only where no rank was short of a CPU.
Findings slow_group_findings(const ClusterFacts& facts, const AddressTrial& trial) {
  constexpr double least_share = 0.05;
  const auto& run = *trial.gloo;
  if (!facts.launch().is_check() || node_names(facts.roster).size() == 1 || run.cpu_demand.value_or(1) > 0.5) return {};
  std::optional<Rate> stated;
  for (Position i = 0; i < facts.roster.size(); ++i) {
    const auto& devices = trial.survey.plan[i];
    const Interface* card = devices.empty() ? nullptr : facts.roster[i].host.interface_with(devices.front().address);
    if (card == nullptr || !card->speed) return {};
    keep_least(stated, card->speed);
  }
  // Gloo's one connection a pair can't fill a faster card.
  if (run.bus_bandwidth >= std::min(*stated, Rate::from_megabits(10000)) * least_share) return {};
  return {{.code = Code::slow_link,
           .severity = Severity::warning,
           .summary = fmt::format("The allreduce ran at {}, although the cards state {} and the CPUs were mostly idle",
                                  rate_text(run.bus_bandwidth), rate_text(*stated)),
           .fix = {.text = "Look for a slow hop, a rate limit, packet loss or a long distance between the nodes. With "
                           "the same hosts, `ddpdoctor smoke --only links` measures each path."},
           .is_undetermined = true}};
}

}  // namespace

Findings collective_findings(const ClusterFacts& facts) {
  const auto& exam = facts.exam;
  const auto& trial = exam.addresses && exam.addresses->gloo ? exam.addresses : exam.address_remedy;
  if (!trial || !trial->gloo) return {};
  if (!trial->gloo_passed()) return rank_failure_findings(facts.roster, trial->gloo->failures, Backend::gloo);
  // Otherwise the paths' own findings say why.
  return trial->survey.faults.empty() && trial->survey.misroutes.empty() ? slow_group_findings(facts, *trial)
                                                                         : Findings{};
}

std::string failure_text(const Roster& roster, const RankFailure& failure) {
  return fmt::format("Rank {} on {}, at {}: {}", failure.rank, roster.at(failure.member).node, failure.step,
                     words_of(failure));
}

Findings rank_failure_findings(const Roster& roster, const std::vector<RankFailure>& failures, Backend backend) {
  if (auto known = known_cause(roster, failures)) return {std::move(*known)};
  struct Kind {
    RankFault fault;
    Code code;
    bool names_the_culprit;
    std::string_view summary;
    std::string_view advice;
  };
  // From causes to symptoms: the first kind that occurred explains the rest.
  constexpr std::array kinds{
      Kind{RankFault::crashed, Code::peer_died, true, "A rank of {} died",
           "On that node, look in dmesg for the out-of-memory killer, and run ulimit -a to check for a low limit on "
           "processes."},
      Kind{RankFault::stalled, Code::rank_stalled, true, "A rank of {} stopped running",
           "Check whether that node is overloaded or swapping."},
      Kind{RankFault::out_of_gpu_memory, Code::gpu_out_of_memory, true, "A rank of {} ran out of GPU memory",
           "Run nvidia-smi to see what else holds that GPU's memory."},
      Kind{RankFault::exception, Code::rank_exception, true, "A rank of {} raised an error of its own",
           "Read the quoted error."},
      Kind{RankFault::wrong_value, Code::data_corruption, false,
           "{} computed wrong values, although each path passed by itself; the ranks that saw them are not necessarily "
           "at fault",
           "Repeat the check on halves of the group to find the node, and have its memory and network card tested."},
      Kind{RankFault::error, Code::collective_failed, false, "{} failed, although each path passed by itself",
           "Read the quoted error. If it names a limit, raise that with ulimit; otherwise run it again."},
      Kind{RankFault::timeout, Code::collective_timeout, false, "{} timed out, although each path passed by itself",
           "Run it again with a longer --timeout. If it passes, the network is slow or loses packets under "
           "load."},
      Kind{RankFault::cut_off, Code::collective_failed, false,
           "A {} connection broke, although each path passed by itself",
           "Run it again. If it recurs, look for a firewall or proxy that resets busy connections."},
  };
  for (const auto& kind : kinds) {
    Finding finding{.code = kind.code,
                    .summary = fmt::format(fmt::runtime(kind.summary), title_of(backend)),
                    .fix = {.text = std::string(kind.advice)}};
    for (const auto& failure : failures) {
      if (failure.fault != kind.fault) continue;
      const auto& node = roster.at(failure.member).node;
      // A rank that fails before it has a peer can be nobody's victim.
      if (kind.names_the_culprit || failure.step == opening_step) add_unique(finding.nodes, node);
      finding.evidence.push_back(failure_text(roster, failure));
    }
    if (backend == Backend::nccl && is_one_of(kind.fault, {RankFault::error, RankFault::timeout})) {
      finding.fix.text =
          "Look in dmesg for lines with Xid, try a longer --timeout, and run the job with NCCL_DEBUG=INFO for more.";
    }
    // A wait in NVIDIA's driver looks the same from outside.
    if (backend == Backend::nccl && kind.fault == RankFault::stalled)
      finding.fix.text += " If not, it is stuck in the GPU's driver: look in dmesg for lines with Xid.";
    if (!finding.evidence.empty()) return {finding};
  }
  return {};
}

}  // namespace ddpdoctor
