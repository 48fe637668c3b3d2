// A host's RDMA ports, and what came of using them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "facts/host/pci.h"
#include "system/containers.h"
#include "system/network/address.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

struct Gid {
  int index = 0;
  IpAddress address;
  int roce_version = 0;  // 0 on InfiniBand
  DDPDOCTOR_FIELDS(index, address, roce_version)
};

DDPDOCTOR_ENUM(LinkLayer, other, infiniband, ethernet)

struct RdmaPort {
  std::string device;
  int number = 1;
  std::string state;  // "active", "down", "init" or "armed"
  LinkLayer link = LinkLayer::other;
  Rate rate;
  int mtu = 0;
  int lid = 0;
  std::vector<Gid> gids;  // the entries that are not empty
  PciPlace place;
  std::string model;  // its PCI device id
  DDPDOCTOR_FIELDS(device, number, state, link, rate, mtu, lid, gids, place, model)

  bool is_active() const { return state == "active"; }
  std::string name() const { return device + ":" + std::to_string(number); }
  std::string_view link_name() const {
    return link == LinkLayer::ethernet ? "RoCE" : link == LinkLayer::infiniband ? "InfiniBand" : "another link layer";
  }
  const Gid* gid_at(int index) const {
    return first_where(gids, [&](const Gid& gid) { return gid.index == index; });
  }
};

// An attempt to register memory under the limits that the job will have.
struct Registration {
  Bytes size = 0;
  std::string error;
  bool works_at_hard_limit = false;
  DDPDOCTOR_FIELDS(size, error, works_at_hard_limit)
};

struct RdmaView {
  std::vector<RdmaPort> ports;  // in libibverbs' order
  Strings unusable;             // "DEVICE: why" for what the kernel has and libibverbs can't open
  std::optional<Registration> registration;
  std::string trouble;           // why the view is partial
  bool has_peer_memory = false;  // a module for GPUDirect is loaded
  DDPDOCTOR_FIELDS(ports, unusable, registration, trouble, has_peer_memory)

  bool has_hardware() const { return !ports.empty() || !unusable.empty() || !trouble.empty(); }
};

// A port in use, and the GID that it sends from.
struct Rail {
  std::size_t port = 0;  // in RdmaView::ports
  int gid_index = 0;
  DDPDOCTOR_FIELDS(port, gid_index)
  auto operator<=>(const Rail&) const = default;
};

// no_answer: the ping-pong failed. write_failed: it passed, and the large write didn't.
DDPDOCTOR_ENUM(RdmaOutcome, not_tried, passed, cannot_open, cannot_connect, no_answer, write_failed, corrupted)

struct RdmaResult {
  RdmaOutcome outcome = RdmaOutcome::not_tried;
  std::string error;
  Latency latency{};  // half a round trip
  Rate bandwidth;
  Bytes size = 0;  // of a write
  DDPDOCTOR_FIELDS(outcome, error, latency, bandwidth, size)
};

// One reliable connection between two members, which are named by their positions in the roster.
struct RdmaTest {
  std::size_t from = 0;
  std::size_t to = 0;
  Rail from_rail;
  Rail to_rail;
  int mtu = 0;
  RdmaResult result;
  bool failed_at_target = false;
  int passing_mtu = 0;  // after a failed write, the largest smaller one that worked
  DDPDOCTOR_FIELDS(from, to, from_rail, to_rail, mtu, result, failed_at_target, passing_mtu)

  bool has_passed() const { return result.outcome == RdmaOutcome::passed; }
};

struct RdmaSurvey {
  std::vector<std::vector<Rail>> rails;  // by member
  std::vector<RdmaTest> tests;
  DDPDOCTOR_FIELDS(rails, tests)

  bool has_passed() const { return !tests.empty() && std::ranges::all_of(tests, &RdmaTest::has_passed); }
};

}  // namespace ddpdoctor
