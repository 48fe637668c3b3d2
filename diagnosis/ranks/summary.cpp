
#include "diagnosis/ranks/rules.h"
#include "predict/paths.h"

namespace ddpdoctor {

StageSummary collective_stage(const ClusterFacts& facts) {
  const auto& trial = facts.exam.addresses;
  if (!trial) return skipped("not reached");
  if (!job_can_connect(trial->survey)) return skipped("needs working addresses");
  if (total_ranks(facts.roster) > limits::ranks) return skipped(fmt::format("more than {} ranks", limits::ranks));
  if (!trial->gloo && is_too_slow(trial->survey)) return skipped("a path is too slow for it; raise --timeout");
  if (!trial->gloo) return skipped("needs a peer");
  const auto& run = *trial->gloo;
  if (!run.failures.empty()) return {true, "Gloo failed"};
  if (run.ranks == 1) return {true, gloo_proof(run)};
  return {true, fmt::format("{}; bus bandwidth {} at {} MiB", gloo_proof(run), rate_text(run.bus_bandwidth),
                            run.timed_bytes >> 20U)};
}

}  // namespace ddpdoctor
