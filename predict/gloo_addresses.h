// Which interface and address PyTorch's Gloo will advertise on a host.
#pragma once

#include <functional>

#include "facts/host/host.h"

namespace ddpdoctor {

// The names in GLOO_SOCKET_IFNAME as PyTorch reads them; none where it ignores the value.
Strings gloo_interface_names(std::string_view value);

GlooChoice choose_by_names(const Host& host, const Strings& names);
GlooChoice choose_by_hostname(const Host& host, const Lookup& own_name,
                              const std::function<bool(const IpAddress&)>& bindable);

}  // namespace ddpdoctor
