#include "diagnosis/smoke/gpu_paths.h"

#include <fmt/format.h>

#include "diagnosis/gpu/names.h"
#include "diagnosis/smoke/links.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// Ways are alike within a node only where its layout shows them to be. Otherwise a way is held only to the same slots
// of other nodes: desktops have unequal slots, and a virtual machine hides its sockets.
class PathKinds {
 public:
  explicit PathKinds(const RunFacts& facts) : facts_(facts) {
    for (Position i = 0; i < facts.roster.size(); ++i) {
      for (int ordinal = 0; cuda(i).gpu_at(ordinal) != nullptr; ++ordinal) {
        const auto& place = cuda(i).card_at(ordinal).place;
        auto& best = built_for_[machine(i, ordinal) + slot(i, ordinal)];
        best = std::max(best, std::pair(place.lanes, place.gigatransfers));
      }
    }
  }

  std::string of_copy(Position member, const GpuCopy& copy) const {
    const auto way = copy.from ? between(member, *copy.from, copy.to) : from_host(member, copy);
    return fmt::format("{}: {}", machine(member, copy.to), way);
  }

  std::string of_allreduce(const PartTest& test, const std::vector<std::vector<int>>& ordinals, Bytes size) const {
    const auto first = test.members.front();
    const int gpu = ordinals[first].front();
    return fmt::format("{}: allreduce of {} on {} {}", machine(first, gpu), bytes_text(size),
                       ranks_of(facts_.roster, test.members),
                       links(first, gpu).lead_to_a_switch ? "over NVSwitch" : "from " + slot(first, gpu));
  }

 private:
  const GpuView& cuda(Position member) const { return facts_.roster[member].host.cuda; }
  std::string slot(Position member, int ordinal) const { return lower_case(gpu(member, ordinal).bus_id); }

  const Gpu& gpu(Position member, int ordinal) const {
    static const Gpu blank;
    const auto* found = cuda(member).gpu_at(ordinal);
    return found != nullptr ? *found : blank;
  }

  const NvLinks& links(Position member, int ordinal) const {
    static const NvLinks none;
    const auto* health = health_of(facts_, member, ordinal);
    return health != nullptr ? health->nvlinks : none;
  }

  std::string machine(Position member, int ordinal) const {
    const auto& product = state_of(facts_, member).hardware.product;
    return gpu(member, ordinal).name + (product.empty() ? "" : " in " + product);
  }

  bool has_known_layout(Position member, int ordinal) const {
    const auto& card = cuda(member).card_at(ordinal);
    return card.place.lanes > 0 && card.place.numa_node >= 0 && !card.is_display && !cuda(member).is_in_vm;
  }

  // By the best that this slot has on any node, since a setting can narrow it on one.
  std::string width(Position member, int ordinal) const {
    const auto found = built_for_.find(machine(member, ordinal) + slot(member, ordinal));
    return fmt::format("x{} at {:g} GT/s", found->second.first, found->second.second);
  }

  std::string from_host(Position member, const GpuCopy& copy) const {
    if (copy.is_far) return fmt::format("the far socket to {}", slot(member, copy.to));
    return "the host to " + (has_known_layout(member, copy.to) ? width(member, copy.to) : slot(member, copy.to));
  }

  std::string between(Position member, int from, int to) const {
    const auto& own = links(member, from);
    if (own.lead_to_a_switch) return "over NVSwitch";
    if (const auto count = std::ranges::count(own.peers, slot(member, to)); count > 0)
      return "over " + count_of(static_cast<std::size_t>(count), "NVLink");
    const auto& [source, target] = std::tie(cuda(member).card_at(from).place, cuda(member).card_at(to).place);
    const bool is_plain = health_of(facts_, member, from) != nullptr && has_known_layout(member, from) &&
                          has_known_layout(member, to) && share_a_switch(source, target);
    if (!is_plain) return fmt::format("{} to {}", slot(member, from), slot(member, to));
    return fmt::format("{} to {} on a switch at depth {}", width(member, from), width(member, to),
                       nearness(source, target));
  }

  const RunFacts& facts_;
  std::map<std::string, std::pair<int, double>> built_for_;
};

template <class Key>
std::vector<GpuPath> judged(const RunFacts& facts, std::map<Key, GpuPath> paths) {
  std::vector<GpuPath> all;
  all.reserve(paths.size());
  for (auto& [key, path] : paths) all.push_back(std::move(path));
  std::map<std::string, std::vector<PartSpeed*>> kinds;
  for (auto& path : all) kinds[path.kind].push_back(&path);
  const auto& smoke = facts.launch().smoke.value();
  auto saved = smoke.baseline.value_or(Figures{}).gpu_paths;
  for (const auto& [kind, parts] : kinds) judge_like_parts(parts, saved[kind].bytes_per_second, smoke.bars());
  return all;
}

}  // namespace

std::vector<GpuPath> copy_speeds(const RunFacts& facts) {
  // Reports from before there was a reading of health have copies that were timed otherwise.
  if (facts.devices.health.empty() || !facts.launch().smoke->has(SmokeStage::compute)) return {};
  const PathKinds kinds(facts);
  std::map<std::tuple<Position, std::optional<int>, int>, GpuPath> paths;
  const auto add = [&](Position member, const GpuCopies& copies) {
    for (const auto& copy : copies) {
      if (copy.outcome != CopyOutcome::passed || copy.rate <= Rate{}) continue;
      auto& path = paths[{member, copy.from, copy.to}];
      if (path.rates.empty()) path = {{}, member, copy.from, copy.to, kinds.of_copy(member, copy)};
      path.add(copy.rate.bytes_per_second);
    }
  };
  for (Position i = 0; i < facts.devices.copies.size(); ++i) add(i, facts.devices.copies[i]);
  for (const auto& [member, copies] : facts.smoke->copies) add(member, copies);
  return judged(facts, std::move(paths));
}

std::vector<GpuPath> node_allreduce_speeds(const RunFacts& facts) {
  if (facts.smoke->node_tests.empty()) return {};
  const PathKinds kinds(facts);
  const auto ordinals = gpu_ordinals(facts.roster);
  std::map<Position, GpuPath> paths;
  for (const auto& each : facts.smoke->node_tests) {
    const auto& [members, test] = each;
    if (!test.row || !test.failures.empty()) continue;
    const int ranks = ranks_of(facts.roster, members);
    auto& path = paths[members.front()];
    path.member = members.front();
    path.kind = kinds.of_allreduce(each, ordinals, test.row->step.size(ranks));
    path.is_busy = state_of(facts, path.member).load.cpus > busy_cpu_share;
    path.add(bus_bandwidth_of(*test.row, ranks).bytes_per_second);
  }
  std::erase_if(paths, [](const auto& entry) { return entry.second.rate <= 0; });
  return judged(facts, std::move(paths));
}

}  // namespace ddpdoctor
