#include "predict/node_rails.h"

#include <numeric>

namespace ddpdoctor {
namespace {

bool share_a_subnet(const NodeRail& one, const NodeRail& other) {
  const Gid* own = one.port().gid_at(one.rail.gid_index);
  const Gid* theirs = other.port().gid_at(other.rail.gid_index);
  if (own == nullptr || theirs == nullptr || own->roce_version == 0 || own->address.is_link_local()) return false;
  const auto* interface = one.host->interface_with(own->address);
  return interface != nullptr && std::ranges::any_of(interface->addresses, [&](const InterfaceAddress& each) {
           return each.address == own->address && each.covers(theirs->address);
         });
}

// Of one link layer, from the surest sign to the least.
class RailMatch {
 public:
  using Ends = std::vector<const NodeRail*>;

  RailMatch(Ends own, Ends others) : own_(std::move(own)), others_(std::move(others)) {
    put_in_order();
    match([&](const NodeRail& one, const NodeRail& other) { return are_alone_in_a_subnet(one, other); });
    match([](const NodeRail& one, const NodeRail& other) {
      return !one.port().place.is_known() && one.port().name() == other.port().name();
    });
    const auto by_place = [](const NodeRail& one, const NodeRail& other) {
      return share_a_switch(one.port().place, other.port().place);
    };
    const auto placed = those(own_, [&](const NodeRail* one) {
      return std::ranges::any_of(others_, [&](const NodeRail* other) { return by_place(*one, *other); });
    });
    // On like boards, what is left has no partner. On unlike ones, a few places are equal by chance.
    if (2 * placed.size() > std::min(own_.size(), others_.size())) {
      match(by_place);
    } else {
      match([](const NodeRail& /*one*/, const NodeRail& /*other*/) { return true; });
    }
  }

  const std::map<const NodeRail*, const NodeRail*>& pairs() const { return pairs_; }

 private:
  // By rate first, unless a port that has slowed down would then move.
  void put_in_order() {
    const auto rate_of = [](const NodeRail* end) { return end->port().rate; };
    const bool has_like_rates = std::ranges::is_permutation(own_, others_, {}, rate_of, rate_of);
    for (auto* ends : {&own_, &others_}) {
      std::ranges::stable_sort(*ends, {}, [&](const NodeRail* end) {
        return std::pair(has_like_rates ? rate_of(end) : Rate{}, std::string_view(end->port().place.path));
      });
    }
  }

  bool are_alone_in_a_subnet(const NodeRail& one, const NodeRail& other) const {
    return share_a_subnet(one, other) &&
           std::ranges::count_if(others_, [&](const NodeRail* each) { return share_a_subnet(one, *each); }) == 1 &&
           std::ranges::count_if(own_, [&](const NodeRail* each) { return share_a_subnet(*each, other); }) == 1;
  }

  template <class Belong>
  void match(const Belong& belong_together) {
    for (const auto* one : own_) {
      for (const auto* other : others_) {
        if (pairs_.contains(one) || taken_.contains(other) || !belong_together(*one, *other)) continue;
        pairs_[one] = other;
        taken_.insert(other);
      }
    }
  }

  Ends own_;
  Ends others_;
  std::map<const NodeRail*, const NodeRail*> pairs_;
  std::set<const NodeRail*> taken_;
};

}  // namespace

std::vector<PciCard> cards_in_use(const Roster& roster, const Positions& members,
                                  const std::vector<std::vector<int>>& ordinals) {
  std::vector<PciCard> cards;
  for (const auto i : members) {
    const auto& cuda = roster[i].host.cuda;
    std::vector<int> all(cuda.gpus.size());
    std::iota(all.begin(), all.end(), 0);
    for (const int ordinal : ordinals.empty() ? all : ordinals[i]) {
      if (cuda.gpu_at(ordinal) != nullptr) cards.push_back(cuda.card_at(ordinal));
    }
  }
  return cards;
}

// NCCL takes the widest path, and of those the nearest. A port beside the GPU at half the rate is still its rail.
Rails nearest_to(const std::vector<PciCard>& gpus, const RdmaView& rdma, const Rails& candidates) {
  const auto port_of = [&](const Rail& rail) -> const RdmaPort& { return rdma.ports[rail.port]; };
  const auto placed = those(candidates, [&](const Rail& rail) { return port_of(rail).place.is_known(); });
  if (gpus.empty() || placed.empty()) return candidates;
  const auto widest = port_of(std::ranges::max(placed, {}, [&](const Rail& rail) { return port_of(rail).rate; })).rate;
  std::set<Rail> taken;
  for (const auto& gpu : gpus) {
    const auto merit = [&](const Rail& rail) {
      const auto& port = port_of(rail);
      return std::tuple(share_a_switch(gpu.place, port.place) && port.rate * 2 >= widest, port.rate,
                        gpu.place.is_known() ? nearness(gpu.place, port.place) : 0);
    };
    const auto best = merit(std::ranges::max(placed, {}, merit));
    for (const auto& rail : placed) {
      if (merit(rail) == best) taken.insert(rail);
    }
  }
  return those(candidates, [&](const Rail& rail) { return taken.contains(rail) || !port_of(rail).place.is_known(); });
}

std::map<std::string, std::set<std::string>> devices_in_use(const Roster& roster,
                                                            const std::vector<RankRoutes>& routes) {
  std::map<std::string, std::set<std::string>> devices;
  for (const auto& own : routes) {
    for (const auto& nic : own.nics) {
      for (auto& name : split(nic.name, '+')) devices[roster[own.member].node].insert(std::move(name));
    }
  }
  return devices;
}

NodeRails rails_of(const Roster& roster, const Positions& members, const std::vector<Rails>& rails) {
  NodeRails found;
  std::set<std::string> names;
  for (const auto i : members) {
    for (const auto& rail : rails[i]) {
      const NodeRail next{i, rail, &roster[i].host};
      if (names.insert(next.port().name()).second) found.push_back(next);
    }
  }
  return found;
}

std::vector<const NodeRail*> counterparts(const NodeRails& own, const NodeRails& others) {
  std::vector<const NodeRail*> partners(own.size());
  for (const auto link : {LinkLayer::infiniband, LinkLayer::ethernet}) {
    const auto of_that_layer = [&](const NodeRails& all) {
      RailMatch::Ends ends;
      for (const auto& end : all) {
        if (end.port().link == link) ends.push_back(&end);
      }
      return ends;
    };
    const RailMatch match(of_that_layer(own), of_that_layer(others));
    for (const auto& [one, other] : match.pairs()) partners[static_cast<std::size_t>(one - own.data())] = other;
  }
  return partners;
}

}  // namespace ddpdoctor
