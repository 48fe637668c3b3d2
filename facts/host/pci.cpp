#include "facts/host/pci.h"

#include <algorithm>

#include "system/text/text.h"

namespace ddpdoctor {

bool share_a_switch(const PciPlace& one, const PciPlace& other) {
  return one.is_known() && one.root_port() == other.root_port();
}

int nearness(const PciPlace& one, const PciPlace& other) {
  if (!share_a_switch(one, other)) return one.numa_node == other.numa_node ? 1 : 0;
  const auto bridges = split(one.path, '/');
  const auto others = split(other.path, '/');
  return static_cast<int>(std::ranges::mismatch(bridges, others).in1 - bridges.begin());
}

}  // namespace ddpdoctor
