#pragma once

#include "facts/network/contact.h"

namespace ddpdoctor {

// These ask the kernel's tables, and send nothing.
Route route_to(const IpAddress& destination, const std::optional<IpAddress>& source = std::nullopt);
std::string neighbour_mac(const IpAddress& neighbour);

// "aa:bb:..." as sysfs prints it.
std::string mac_text(std::string_view bytes);

}  // namespace ddpdoctor
