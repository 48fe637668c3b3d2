#pragma once

#include <map>
#include <set>

#include "system/network/address.h"

namespace ddpdoctor {

// A stand-in for each address, of the same family and kind. Any two share as long a prefix as before, and within a kind
// they keep their order, so subnets and Gloo's choice of who dials still follow. Of the rest, only the bits at which
// two of them part are kept. Loopback stays, and a public address moves to a reserved range.
std::map<IpAddress, IpAddress> aliases_for(const std::set<IpAddress>& addresses);

}  // namespace ddpdoctor
