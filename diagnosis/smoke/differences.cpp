#include "diagnosis/smoke/differences.h"

#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

struct Trait {
  std::string_view name;
  std::string_view advice;
};

// In the order of values_on().
constexpr auto traits = std::to_array<Trait>({
    {"GPU model", "All ranks wait for the slowest GPU, and must fit the smallest. Give a job nodes of one kind."},
    {"MTU", "Where it differs, packets can vanish and RDMA is slowed. Give the job's interface one MTU on all nodes."},
    {"link speed", "A collective is only as fast as its slowest link. Run ethtool to see which speed was negotiated."},
    {"clock", "Timestamps, certificates and Slurm's credentials need synchronized clocks. Run chrony or ntpd there."},
    {"network card", "Links are compared only among nodes with the same model of card. Give a job nodes of one kind."},
    {"GPU clock"},
    {"driver"},
    {"NCCL"},
    {"CPU"},
    {"kernel"},
});

std::string clock_text(double ahead) {
  constexpr double harmless = 10;
  if (std::abs(ahead) < harmless) return "agrees";
  const auto offset = duration_text(std::chrono::seconds(std::lround(std::min(std::abs(ahead), 1e10))));
  return fmt::format("{} {}", offset, ahead > 0 ? "ahead" : "behind");
}

class NodeTraits {
 public:
  explicit NodeTraits(const RunFacts& facts) : facts_(facts), interfaces_(job_interfaces(facts)) {
    std::vector<double> clocks;
    for (const auto& state : facts.smoke->nodes) clocks.push_back(state.clock_ahead);
    std::ranges::sort(clocks);
    // The coordinator's own may be the one that is wrong.
    if (clocks.size() > 2) usual_clock_ = clocks[clocks.size() / 2];
    for (const auto& product : facts.smoke->products) {
      if (product.megahertz > 0)
        megahertz_[facts.roster[product.member].node] = fmt::format("{} MHz", product.megahertz);
    }
  }

  // Empty where it is unknown.
  std::array<std::string, traits.size()> values_on(const NodeState& state) const {
    const auto i = state.member;
    const auto& [node, host] = std::tie(facts_.roster[i].node, facts_.roster[i].host);
    const auto* interface = interfaces_[i];
    const int nccl = facts_.exam.nccl.empty() ? 0 : facts_.exam.nccl[i].version;
    const auto cuda = host.cuda.version != 0 ? "for CUDA " + cuda_version_text(host.cuda.version) : "";
    return {has_gpu(facts_.roster[i]) ? host.cuda.gpus.front().name : "none",
            interface != nullptr ? std::to_string(interface->mtu) : "",
            interface != nullptr && interface->speed ? rate_text(*interface->speed) : "",
            clock_text(state.clock_ahead - usual_clock_),
            state.hardware.cards.empty() ? "" : state.hardware.cards.front().model,
            value_of(megahertz_, node),
            std::string(trim(state.software.driver + " " + cuda)),
            nccl != 0 ? NcclVersion{nccl}.text() : "",
            state.software.cpu,
            state.software.kernel};
  }

 private:
  const RunFacts& facts_;
  std::vector<const Interface*> interfaces_;
  double usual_clock_ = 0;
  std::map<std::string, std::string> megahertz_;
};

}  // namespace

std::string Difference::text() const {
  Strings parts;
  for (const auto& [value, nodes] : variants) parts.push_back(fmt::format("{} on {}", value, host_list(nodes)));
  return list_of(parts, 3);
}

std::vector<Difference> differences_between_nodes(const RunFacts& facts) {
  const NodeTraits nodes(facts);
  std::array<std::map<std::string, Strings>, traits.size()> seen;
  for (const auto& state : facts.smoke->nodes) {
    const auto values = nodes.values_on(state);
    for (std::size_t t = 0; t < traits.size(); ++t) {
      if (!values.at(t).empty()) seen.at(t)[values.at(t)].push_back(facts.roster[state.member].node);
    }
  }
  std::vector<Difference> differences;
  for (std::size_t t = 0; t < traits.size(); ++t) {
    if (seen.at(t).size() < 2) continue;
    auto& variants =
        differences.emplace_back(Difference{std::string(traits.at(t).name), {}, traits.at(t).advice}).variants;
    for (auto& [value, names] : seen.at(t)) variants.push_back({value, std::move(names)});
    std::ranges::stable_sort(variants, std::greater{}, [](const Variant& each) { return each.nodes.size(); });
  }
  return differences;
}

Findings difference_findings(const RunFacts& facts) {
  Findings findings;
  for (const auto& difference : differences_between_nodes(facts)) {
    if (difference.advice.empty()) continue;
    const auto& variants = difference.variants;
    auto& finding =
        findings.emplace_back(Finding{.code = Code::node_mismatch,
                                      .severity = Severity::warning,
                                      .summary = fmt::format("The {} differs: {}", difference.trait, difference.text()),
                                      .fix = {.text = std::string(difference.advice)}});
    const bool is_tied = variants[0].nodes.size() == variants[1].nodes.size();
    for (std::size_t i = is_tied ? 0 : 1; i < variants.size(); ++i) append(finding.nodes, variants[i].nodes);
  }
  return findings;
}

}  // namespace ddpdoctor
