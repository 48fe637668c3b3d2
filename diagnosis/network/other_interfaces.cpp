
#include <functional>

#include "diagnosis/network/rules.h"
#include "predict/paths.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_candidates = 4;
constexpr std::size_t most_ideas = 32;

using Devices = std::vector<NetDevice>;
using Subnets = std::vector<InterfaceAddress>;  // one a mesh

// Naming an interface selects its first address, and no other.
bool is_selectable(const Interface& interface) {
  return interface.running && !interface.addresses.empty() && interface.addresses.front().address.is_routable() &&
         !interface.is_container_bridge() && !contains(interface.name, ',');
}

Devices select(const Interface* interface) {
  if (interface == nullptr || !is_selectable(*interface)) return {};
  return {{interface->name, interface->addresses.front().address}};
}

Devices on_subnets(const Host& host, const Devices& current, const Subnets& subnets) {
  const auto covered = [](const InterfaceAddress& subnet, const NetDevice& device) {
    return subnet.covers(device.address);
  };
  if (std::ranges::equal(subnets, current, covered)) return current;
  Devices devices;
  for (const auto& subnet : subnets) {
    append(devices, select(first_where(host.interfaces, [&](const Interface& interface) {
             return is_selectable(interface) && subnet.covers(interface.addresses.front().address);
           })));
  }
  return devices.size() == subnets.size() ? devices : Devices{};
}

Subnets subnets_of(const Host& host, const Devices& devices) {
  Subnets subnets;
  for (const auto& device : devices) {
    const Interface* interface = host.interface_named(device.interface);
    if (interface == nullptr || interface->is_container_bridge() || !device.address.is_routable()) return {};
    const auto* own =
        first_where(interface->addresses, [&](const auto& each) { return each.address == device.address; });
    if (own == nullptr) return {};
    subnets.push_back({own->address.network(own->prefix_length), own->prefix_length});
  }
  return subnets;
}

// The networks that members use now, and then each one that the first member could use.
std::vector<Subnets> subnet_ideas(const Roster& roster, const AddressPlan& current) {
  std::vector<Subnets> ideas;
  const auto consider = [&](const Subnets& subnets) {
    const auto same = [&](const Subnets& known) {
      return std::ranges::equal(known, subnets, {}, &InterfaceAddress::address, &InterfaceAddress::address);
    };
    if (!subnets.empty() && ideas.size() < most_ideas && std::ranges::none_of(ideas, same)) ideas.push_back(subnets);
  };
  const auto& first = roster.front().host;
  for (const auto& interface : first.interfaces) consider(subnets_of(first, select(&interface)));
  for (Position i = 0; i < roster.size(); ++i) consider(subnets_of(roster[i].host, current[i]));
  return ideas;
}

bool could_work(const Roster& roster, const AddressPlan& plan) {
  std::map<IpAddress, std::string_view> owners;
  for (Position i = 0; i < roster.size(); ++i) {
    for (const auto& device : plan[i]) {
      if (owners.try_emplace(device.address, roster[i].node).first->second != roster[i].node) return false;
    }
  }
  return job_can_connect({.plan = plan});
}

// Lower is better.
auto cost(const Roster& roster, const AddressPlan& current, const AddressPlan& plan) {
  std::optional<Rate> slowest;
  std::size_t changes = 0;
  for (Position i = 0; i < roster.size(); ++i) {
    const Interface* interface = roster[i].host.interface_named(plan[i].front().interface);
    const auto speed = interface != nullptr ? interface->speed.value_or(Rate{}) : Rate{};
    slowest = std::min(slowest.value_or(speed), speed);
    if (plan[i] != current[i]) ++changes;
  }
  return std::pair(-slowest.value_or(Rate{}).bytes_per_second, changes);
}

}  // namespace

std::vector<AddressPlan> candidate_plans(const Roster& roster, const AddressPlan& current) {
  std::vector<AddressPlan> plans;
  const auto consider = [&](const std::function<Devices(Position)>& choose) {
    AddressPlan plan;
    for (Position i = 0; i < roster.size(); ++i) plan.push_back(choose(i));
    if (plan != current && !contains(plans, plan) && could_work(roster, plan)) plans.push_back(std::move(plan));
  };
  for (const auto& subnets : subnet_ideas(roster, current)) {
    consider([&](Position i) { return on_subnets(roster[i].host, current[i], subnets); });
  }
  // On a routed network no subnet is shared, but interface names often are.
  for (const auto& interface : roster.front().host.interfaces) {
    if (!is_selectable(interface)) continue;
    consider([&](Position i) { return select(roster[i].host.interface_named(interface.name)); });
  }
  std::ranges::stable_sort(plans, {}, [&](const AddressPlan& plan) { return cost(roster, current, plan); });
  plans.resize(std::min(plans.size(), most_candidates));

  // The interfaces that carry the control channel are known to reach the coordinator, so they always get their turn.
  consider([&](Position i) {
    const auto& [host, address] = std::tie(roster[i].host, roster[i].control_address);
    const auto usable = host.usable_addresses();
    if (address && host.is_local(*address)) return select(host.interface_with(*address));
    return usable.empty() ? Devices{} : select(host.interface_with(usable.front()));
  });
  std::ranges::stable_sort(plans, {}, [&](const AddressPlan& plan) { return cost(roster, current, plan); });
  if (node_names(roster).size() == 1 && plans.empty()) {
    consider([&](Position i) {
      const Interface* loopback = roster[i].host.interface_with(IpAddress::loopback());
      return loopback != nullptr ? Devices{{loopback->name, IpAddress::loopback()}} : Devices{};
    });
  }
  return plans;
}

std::string ifname_value(const std::vector<NetDevice>& devices) {
  Strings names;
  for (const auto& device : devices) names.push_back(device.interface);
  const auto value = join(names, ",");
  return value.size() < 2 ? value + "," : value;  // PyTorch ignores a one-letter value, but not a trailing comma
}

Positions link_local_members(const Roster& roster, const AddressPlan& plan) {
  if (node_names(roster).size() == 1) return {};
  return positions_where(roster, [&](Position i) {
    return std::ranges::any_of(plan[i], [](const NetDevice& device) { return device.address.is_link_local(); });
  });
}

}  // namespace ddpdoctor
