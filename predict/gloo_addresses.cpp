#include "predict/gloo_addresses.h"

#include <climits>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

Strings gloo_interface_names(std::string_view value) {
  if (value.size() < 2) return {};
  auto names = split(value, ',');
  if (names.back().empty()) names.pop_back();
  names.resize(std::min(names.size(), limits::meshes));
  return names;
}

GlooChoice choose_by_names(const Host& host, const Strings& names) {
  GlooChoice choice{.basis = Basis::variable};
  for (const auto& name : names) {
    const Interface* interface = host.interface_named(name);
    if (interface == nullptr || interface->addresses.empty()) {
      choice.not_found.push_back(name);
    } else {
      choice.devices.push_back({name, interface->addresses.front().address});
    }
  }
  if (!choice.not_found.empty()) choice.devices.clear();
  return choice;
}

GlooChoice choose_by_hostname(const Host& host, const Lookup& own_name,
                              const std::function<bool(const IpAddress&)>& bindable) {
  // PyTorch's buffer for the name has HOST_NAME_MAX bytes, which leaves none to end it.
  if (host.hostname.size() >= HOST_NAME_MAX) return {.basis = Basis::name_too_long};
  if (own_name.timed_out) return {};
  const IpAddress* usable = first_where(own_name.addresses, bindable);
  const auto address = usable != nullptr ? *usable : IpAddress::loopback();
  GlooChoice choice{.basis = usable != nullptr ? Basis::hostname : Basis::fallback};
  if (const Interface* interface = host.interface_with(address)) {
    choice.devices.push_back({interface->name, address});
  } else {
    choice.not_found.push_back(address.text());  // it binds, yet Gloo insists on an interface that has it
  }
  return choice;
}

}  // namespace ddpdoctor
