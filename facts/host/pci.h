// Where a card sits on the PCI bus.
#pragma once

#include <string>

#include "system/fields.h"

namespace ddpdoctor {

struct PciPlace {
  std::string path;  // "pci0000:15/0000:15:01.0/0000:16:00.0", from the root complex down; empty where it is unknown
  int numa_node = -1;
  // The least that any link on that path is built for, however it has trained. 0 where it is unknown.
  int lanes = 0;
  double gigatransfers = 0;
  bool is_translated = false;  // by the IOMMU
  bool is_redirected = false;  // by ACS on a switch above it, which only root can see
  DDPDOCTOR_FIELDS(path, numa_node, lanes, gigatransfers, is_translated, is_redirected)

  bool is_known() const { return !path.empty(); }
  bool is_flat() const { return root_port() == path; }
  // It stays the same when a card below it comes or goes, which a bus id may not.
  std::string root_port() const { return path.substr(0, path.find('/', path.find('/') + 1)); }
};

bool share_a_switch(const PciPlace& one, const PciPlace& other);
// 0 across sockets, 1 within one, and more for each bridge that they have in common.
int nearness(const PciPlace& one, const PciPlace& other);

}  // namespace ddpdoctor
