#include "report/saved/address_aliases.h"

#include <algorithm>
#include <vector>

namespace ddpdoctor {
namespace {

struct Range {
  std::string_view start;
  int length;
};

// Those that say what an address is for, and not whose it is.
constexpr auto known_ranges = std::to_array<Range>({{"10.0.0.0", 8},
                                                    {"100.64.0.0", 10},
                                                    {"169.254.0.0", 16},
                                                    {"172.16.0.0", 12},
                                                    {"192.168.0.0", 16},
                                                    {"fc00::", 8},
                                                    {"fd00::", 8},
                                                    {"fe80::", 64}});

bool bit_at(const IpAddress& address, int bit) {
  return (address.bytes.at(static_cast<std::size_t>(bit / 8)) & (0x80 >> (bit % 8))) != 0;
}

void set_bit(IpAddress& address, int bit, bool value) {
  auto& byte = address.bytes.at(static_cast<std::size_t>(bit / 8));
  const int mask = 0x80 >> (bit % 8);
  byte = static_cast<std::uint8_t>(value ? byte | mask : byte & ~mask);
}

using Members = std::vector<IpAddress>;

// The members agree up to `bit`, and `alias` is theirs that far.
void descend(const Members& members, int bit, IpAddress alias, std::map<IpAddress, IpAddress>& aliases) {
  const int bits = alias.ipv6 ? 128 : 32;
  for (; bit < bits; ++bit) {
    std::array<Members, 2> sides;
    for (const auto& member : members) sides.at(bit_at(member, bit) ? 1 : 0).push_back(member);
    if (sides[0].empty() || sides[1].empty()) {
      set_bit(alias, bit, bit == bits - 1);  // a host's number, rather than a network's
      continue;
    }
    descend(sides[0], bit + 1, alias, aliases);
    set_bit(alias, bit, true);
    return descend(sides[1], bit + 1, alias, aliases);
  }
  for (const auto& member : members) {
    alias.scope = member.scope;
    aliases[member] = alias;
  }
}

}  // namespace

std::map<IpAddress, IpAddress> aliases_for(const std::set<IpAddress>& addresses) {
  std::map<IpAddress, IpAddress> aliases;
  std::map<std::pair<IpAddress, int>, Members> known;
  std::map<std::pair<IpAddress, int>, Members> foreign;
  for (const auto& address : addresses) {
    auto bare = address;
    bare.scope = 0;
    const auto* range = std::ranges::find_if(
        known_ranges, [&](const Range& each) { return bare.network(each.length) == IpAddress::parse(each.start); });
    if (address.is_loopback() || address.is_unspecified()) {
      aliases[address] = address;
    } else if (range != known_ranges.end()) {
      known[{bare.network(range->length), range->length}].push_back(address);
    } else {
      const int length = address.ipv6 ? 32 : 8;
      foreign[{bare.network(length), length}].push_back(address);
    }
  }
  for (const auto& [range, members] : known) descend(members, range.second, range.first, aliases);
  std::array<unsigned, 2> taken{};
  for (const auto& [range, members] : foreign) {
    constexpr unsigned reserved_octets = 15;
    auto start = range.first;
    const auto number = taken.at(start.ipv6 ? 1 : 0)++;
    if (start.ipv6) {
      start.bytes = {0x3f, 0xff, static_cast<std::uint8_t>(number >> 8U),
                     static_cast<std::uint8_t>(number)};  // RFC 9637
    } else if (number < reserved_octets) {
      start.bytes = {static_cast<std::uint8_t>(240 + number)};
    }
    descend(members, range.second, start, aliases);
  }
  return aliases;
}

}  // namespace ddpdoctor
