
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

std::string device_text(const Roster& roster, const Product& product) {
  return fmt::format("{}, {}", roster[product.member].node,
                     product.gpu ? fmt::format("GPU {}", *product.gpu) : "one core");
}

Finding miscomputed(const Roster& roster, const Product& product) {
  return {.code = product.gpu ? Code::gpu_hardware : Code::data_corruption,
          .nodes = {roster[product.member].node},
          .summary = fmt::format("A matrix product on a {} {}", product.gpu ? "GPU" : "CPU",
                                 product.outcome == ProductOutcome::wrong ? "gave a wrong result" : "failed"),
          .evidence = {fmt::format("{}: {}", device_text(roster, product), product.error)},
          .fix = {.text = product.gpu ? "Keep jobs off it. Look in dmesg for lines with Xid, and run dcgmi diag -r 3."
                                      : "Keep jobs off it, and have its CPU and memory tested."},
          .symptom = ""};
}

Finding slow(const Roster& roster, const DeviceSpeed& device, bool trains_on_gpus) {
  const auto& product = device.best;
  const auto& member = roster[product.member];
  const auto* kind = product.gpu ? "GPU" : "CPU";
  const bool by_baseline = device.baseline > device.usual;
  const auto quota = product.gpu ? std::nullopt : member.host.resources.value_or(Resources{}).cpu_quota;
  Finding finding{.code = Code::slow_compute, .severity = Severity::warning, .nodes = {member.node}};
  finding.evidence = {fmt::format(
      "{}: {}, where {} {}{}", device_text(roster, product), flops_text(product.flops),
      by_baseline ? "the baseline has" : "like devices get", flops_text(std::max(device.usual, device.baseline)),
      quota && *quota < 1 ? fmt::format("; its cgroup allows {:.2g} of a CPU", *quota) : "")};
  if (device.standing == Standing::open) {
    finding.summary = fmt::format("A {} multiplied matrices slowly, but time ran out to retest it: undetermined", kind);
    finding.fix.text = "Run it again with a larger --budget.";
  } else if (device.standing != Standing::confirmed) {
    finding.code = Code::node_busy;
    finding.severity = Severity::info;
    finding.summary = fmt::format("A {} multiplies matrices slowly, but {}: undetermined", kind,
                                  device.is_busy ? "other work was using it" : "the tests scattered too much");
    finding.fix.text = "Run it again when nothing else runs there.";
  } else {
    // A job that computes on GPUs may not mind.
    if (device.is_grave && (product.gpu || !trains_on_gpus)) finding.severity = Severity::error;
    finding.summary = fmt::format("A {} multiplies matrices more slowly than {}, with nothing else using it", kind,
                                  by_baseline ? "the baseline" : "others of its model");
    finding.brief = fmt::format("{}'s {} computes at {}", member.node,
                                product.gpu ? fmt::format("GPU {}", *product.gpu) : kind, share_text(device.share));
    finding.fix.text = product.gpu ? "See nvidia-smi -q -d PERFORMANCE there for heat, a power cap or locked clocks."
                                   : "Look there for power saving, heat, a cgroup's CPU limit or a BIOS setting.";
  }
  finding.is_undetermined = device.standing != Standing::confirmed;
  return finding;
}

}  // namespace

Findings compute_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& product : facts.smoke->products) {
    if (is_one_of(product.outcome, {ProductOutcome::wrong, ProductOutcome::failed}))
      add_or_join(findings, miscomputed(facts.roster, product));
  }
  const bool trains_on_gpus = uses_cuda(facts.roster);
  for (const auto& device : device_speeds(facts)) {
    if (device.is_slow()) add_or_join(findings, slow(facts.roster, device, trains_on_gpus));
  }
  // A brief is of one device.
  for (auto& finding : findings) {
    if (finding.evidence.size() > 1 && !finding.brief.empty())
      finding.brief = "compute is slow on " + host_list(finding.nodes);
  }
  return findings;
}

}  // namespace ddpdoctor
