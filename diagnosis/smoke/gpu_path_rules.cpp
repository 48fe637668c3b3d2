#include "diagnosis/gpu/actions.h"
#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

using Paths = std::vector<const GpuPath*>;

// One node's slow paths, put down to as few parts as will account for them.
class SlowPaths {
 public:
  SlowPaths(const RunFacts& facts, Position member, Findings& findings)
      : facts_(facts), member_(member), node_(facts.roster[member].node), findings_(findings) {}

  void judge(Paths slow, const Paths& all) {
    for (const auto* path : those(slow, [](const GpuPath* each) { return !each->from; })) {
      add(*path, path->to ? "from the host to " + name(*path->to) : "in the allreduce among its GPUs", path->to);
      std::erase_if(slow, [&](const GpuPath* each) { return each == path || (path->to && touches(*each, *path->to)); });
    }
    const bool most_are_slow = 4 * slow.size() > 3 * those(all, [](const GpuPath* each) { return each->from; }).size();
    for (int gpu = 0; facts_.roster[member_].host.cuda.gpu_at(gpu) != nullptr; ++gpu) {
      const auto is_its = [&](const GpuPath* each) { return each->from && touches(*each, gpu); };
      const auto own = those(slow, is_its);
      const auto tested = those(all, is_its).size();
      std::set<std::optional<int>> partners;
      for (const auto* path : own) partners.insert(path->from == gpu ? path->to : path->from);
      // Where most pairs are slow, no one GPU is why.
      if (partners.size() < 2 || 2 * own.size() < tested || most_are_slow) continue;
      add(*std::ranges::max(own, {}, &GpuPath::share), fmt::format("between {} and the others", name(gpu)), gpu);
      std::erase_if(slow, is_its);
    }
    for (const auto* path : slow)
      add(*path, fmt::format("from {} to {}", name(*path->from), name(*path->to)), std::nullopt);
  }

 private:
  static bool touches(const GpuPath& path, int gpu) { return path.from == gpu || path.to == gpu; }
  std::string name(int gpu) const { return gpu_text(facts_, member_, gpu); }

  std::string link_of(std::optional<int> gpu) const {
    const auto* product = first_where(facts_.smoke->products, [&](const Product& each) {
      return gpu && each.member == member_ && each.gpu == gpu && each.load.pcie_lanes > 0;
    });
    if (product == nullptr) return "";
    return fmt::format("; under load its PCIe link is x{}, generation {}", product->load.pcie_lanes,
                       product->load.pcie_generation);
  }

  std::string advice_for_path(const GpuPath& path) const {
    if (path.to && !path.from) return std::string(advice_for(Action::reseat));
    const auto* health = health_of(facts_, member_, path.to.value_or(0));
    const bool is_over_pcie = health == nullptr || health->nvlinks.up == 0;
    const auto cause = is_over_pcie ? what_hinders_peers(facts_.roster[member_]) : "";
    return !cause.empty()
               ? cause
               : "Have the GPUs reset, or the node rebooted. If it stays slow, reseat them and their bridges.";
  }

  void add(const GpuPath& path, const std::string& where, std::optional<int> gpu) {
    const bool by_baseline = path.baseline > path.usual;
    const auto* what = !path.to    ? "A node's own allreduce"
                       : path.from ? "A copy between GPUs"
                                   : "A copy from the host to a GPU";
    Finding finding{.code = Code::slow_gpu_link, .severity = Severity::warning, .nodes = {node_}};
    finding.evidence = {fmt::format("{}, {}: {}, where {} {}{}", node_, where, gigabytes_text({path.rate}),
                                    by_baseline ? "the baseline has" : "comparable ones get",
                                    gigabytes_text({std::max(path.usual, path.baseline)}),
                                    path.from ? "" : link_of(gpu))};
    if (path.standing == Standing::confirmed) {
      if (path.is_grave) finding.severity = Severity::error;
      finding.summary = fmt::format("{} is slower than {}", what, by_baseline ? "in the baseline" : "comparable ones");
      finding.fix.text = advice_for_path(path);
      const auto part = gpu ? fmt::format("{}'s {} copies", node_, short_gpu_text(facts_, member_, *gpu))
                            : node_ + (path.to ? "'s GPUs copy" : "'s own allreduce runs");
      finding.brief = fmt::format("{} at {} of the expected rate", part, share_text(path.share));
    } else {
      word_doubt(what, "is slow", *path.standing, finding);
    }
    add_or_join(findings_, std::move(finding));
  }

  const RunFacts& facts_;
  Position member_;
  const std::string& node_;
  Findings& findings_;
};

}  // namespace

void word_doubt(std::string_view subject, std::string_view is_slow, Standing standing, Finding& finding) {
  const bool is_open = standing == Standing::open;
  finding.is_undetermined = true;
  finding.summary = fmt::format("{} {}, but could not be judged, because {}", subject, is_slow,
                                is_open                      ? "time ran out to retest it"
                                : standing == Standing::busy ? "other work was using it"
                                                             : "the measurements varied too much");
  finding.fix.text =
      is_open ? "Run it again with a larger --budget." : "Run the test again when nothing else is running there.";
  if (!is_open) std::tie(finding.code, finding.severity) = std::pair(Code::node_busy, Severity::info);
}

Findings slow_path_findings(const RunFacts& facts, const std::vector<GpuPath>& paths) {
  std::map<Position, Paths> by_member;
  for (const auto& path : paths) by_member[path.member].push_back(&path);
  Findings findings;
  for (const auto& [member, own] : by_member)
    SlowPaths(facts, member, findings).judge(those(own, [](const GpuPath* path) { return path->is_slow(); }), own);
  for (auto& finding : findings) {
    if (finding.nodes.size() > 1 && !finding.brief.empty())
      finding.brief = "GPU links are slow on " + host_list(finding.nodes);
    finding.evidence.resize(std::min(finding.evidence.size(), most_evidence));
  }
  return findings;
}

Findings copy_speed_findings(const RunFacts& facts) {
  const auto paths = copy_speeds(facts);
  auto findings = slow_path_findings(facts, paths);
  for (const auto& [member, copies] : facts.smoke->copies) {
    for (const auto& copy : copies) {
      if (auto fault = faulty_copy(facts, member, copy)) add_or_join(findings, std::move(*fault));
    }
  }
  // A lone GPU has no like, so its link must speak for itself.
  for (const auto& product : facts.smoke->products) {
    const auto& member = facts.roster[product.member];
    if (!is_narrow(member, product) || std::ranges::any_of(paths, [&](const GpuPath& path) {
          return path.member == product.member && !path.from && path.to == product.gpu && path.is_slow();
        }))
      continue;
    add_or_join(
        findings,
        {.code = Code::slow_gpu_link,
         .severity = Severity::warning,
         .nodes = {member.node},
         .summary = "A GPU's PCIe link has fewer lanes than its slot",
         .evidence = {fmt::format("{}: {} has x{} of x{}", member.node, gpu_text(facts, product.member, *product.gpu),
                                  product.load.pcie_lanes, member.host.cuda.card_at(*product.gpu).place.lanes)},
         .fix = {.text = std::string(advice_for(Action::reseat))}});
  }
  return findings;
}

// Desktop boards split a slot's lanes without saying so.
bool is_narrow(const Member& member, const Product& product) {
  const auto* gpu = member.host.cuda.gpu_at(product.gpu.value_or(-1));
  const auto& card = member.host.cuda.card_at(product.gpu.value_or(-1));
  return gpu != nullptr && !gpu->is_coherent && product.load.pcie_lanes > 0 &&
         product.load.pcie_lanes < card.place.lanes && !card.is_display && !member.host.cuda.is_in_vm;
}

}  // namespace ddpdoctor
