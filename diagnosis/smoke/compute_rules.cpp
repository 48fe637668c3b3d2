
#include "diagnosis/gpu/actions.h"
#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

std::string device_text(const RunFacts& facts, const Product& product) {
  return fmt::format("{}, {}", facts.roster[product.member].node,
                     product.gpu ? gpu_text(facts, product.member, *product.gpu) : "one core");
}

Finding miscomputed(const RunFacts& facts, const Product& product) {
  const auto line = fmt::format("{}: {}", device_text(facts, product), product.error);
  if (product.outcome == ProductOutcome::left_alone) return left_alone(line);
  const bool has_failed = product.outcome == ProductOutcome::failed;
  return {.code = product.gpu ? Code::gpu_hardware : Code::data_corruption,
          .summary = product.outcome == ProductOutcome::bad_memory
                         ? "A GPU's memory doesn't keep what is written to it"
                         : fmt::format("A matrix product on a {} {}", product.gpu ? "GPU" : "CPU",
                                       has_failed ? "failed" : "gave a wrong result"),
          .evidence = {line},
          .fix = {.text = std::string(product.gpu ? advice_for(has_failed ? Action::reset : Action::replace)
                                                  : "Keep jobs off it, and have its CPU and memory tested.")},
          .symptom = ""};
}

std::string advice_for_slow_gpu(const GpuLoad& load) {
  if (load.lasts(load.too_hot)) return "Have its fans, air flow and heat sink looked at.";
  if (load.lasts(load.power_brake)) return "Have the node's power supplies and cables looked at.";
  if (load.lasts(load.clock_setting) || load.power_limit < load.default_power_limit)
    return "Ask the administrator to give it its usual clocks and power limit (nvidia-smi -rgc, -rac and -pl).";
  return "Run nvidia-smi -q -d PERFORMANCE there. Have the GPU reset, and replaced if it stays slow.";
}

Finding slow(const RunFacts& facts, const DeviceSpeed& device, bool trains_on_gpus) {
  const auto& product = device.best;
  const auto& member = facts.roster[product.member];
  const auto* kind = product.gpu ? "GPU" : "CPU";
  const bool by_baseline = device.baseline > device.usual;
  const auto quota = product.gpu ? std::nullopt : member.host.resources.value_or(Resources{}).cpu_quota;
  Finding finding{.code = Code::slow_compute, .severity = Severity::warning, .nodes = {member.node}};
  finding.evidence = {fmt::format(
      "{}: {}{}, where {} {}{}", device_text(facts, product), flops_text(product.flops), precision_text(product),
      by_baseline ? "the baseline has" : "similar devices get", flops_text(std::max(device.usual, device.baseline)),
      quota && *quota < 1 ? fmt::format("; its cgroup allows {:.2g} of a CPU", *quota) : "")};
  if (const auto load = load_text(product.load); !load.empty()) finding.evidence.front() += "; " + load;
  if (device.standing != Standing::confirmed) {
    word_doubt(fmt::format("A {}", kind), "multiplies matrices slowly", *device.standing, finding);
  } else {
    // A job that computes on GPUs may not mind.
    if (device.is_grave && (product.gpu || !trains_on_gpus)) finding.severity = Severity::error;
    finding.summary = fmt::format("A {} multiplies matrices more slowly than {}, with nothing else using it", kind,
                                  by_baseline ? "the baseline" : "others of its model");
    finding.brief =
        fmt::format("{}'s {} computes at {} of the expected rate", member.node,
                    product.gpu ? short_gpu_text(facts, product.member, *product.gpu) : kind, share_text(device.share));
    finding.fix.text = product.gpu ? advice_for_slow_gpu(product.load)
                                   : "Look there for power saving, heat, a cgroup's CPU limit or a BIOS setting.";
  }
  return finding;
}

}  // namespace

Findings compute_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& product : facts.smoke->products) {
    if (is_one_of(product.outcome, {ProductOutcome::passed, ProductOutcome::untested})) continue;
    auto finding = miscomputed(facts, product);
    finding.nodes = {facts.roster[product.member].node};
    add_or_join(findings, std::move(finding));
  }
  const bool trains_on_gpus = uses_cuda(facts.roster);
  for (const auto& device : device_speeds(facts)) {
    if (device.is_slow()) add_or_join(findings, slow(facts, device, trains_on_gpus));
  }
  // A brief is of one device.
  for (auto& finding : findings) {
    if (finding.evidence.size() > 1 && !finding.brief.empty())
      finding.brief = "compute is slow on " + host_list(finding.nodes);
  }
  return findings;
}

}  // namespace ddpdoctor
