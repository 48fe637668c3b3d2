// Timed transfers between two nodes.
#pragma once

#include "facts/launch/roster.h"

namespace ddpdoctor {

struct PacketLoss {
  std::uint32_t sent = 0;  // TCP segments
  std::uint32_t lost = 0;
  DDPDOCTOR_FIELDS(sent, lost)

  double share() const { return sent == 0 ? 0 : 1.0 * lost / sent; }
};

struct LinkResult {
  Rate rate;                   // zero where the test failed
  Latency latency{};           // half a round trip
  PacketLoss losses;           // over TCP, at a pace that fills no queue
  bool was_starved = false;    // an end waited so long for a CPU that a low rate says nothing of the link
  bool was_cpu_bound = false;  // the sender filled a core, so the link may do more
  std::string error;
  DDPDOCTOR_FIELDS(rate, latency, losses, was_starved, was_cpu_bound, error)
};

// fan: one node sends to two at once. turned: a round again, with some pairs the other way round. uplink: groups of
// nodes send to each other all at once.
DDPDOCTOR_ENUM(LinkPurpose, survey, fan, turned, uplink)

// Data went from one node to another. A node is named by its first member.
struct LinkTest {
  Position from = 0;
  Position to = 0;
  bool was_alone = false;  // a retest, while at least 15 of 16 nodes were idle
  LinkResult result;
  LinkPurpose purpose = LinkPurpose::survey;
  int round = 0;  // equal for tests that ran at the same time
  DDPDOCTOR_FIELDS(from, to, was_alone, result, purpose, round)
};

constexpr std::string_view tcp_network = "TCP";

struct LinkSurvey {
  std::string network;  // tcp_network, or a rail, by its port's name on the first node that has all
  std::vector<LinkTest> tests;
  Strings ports;  // by member, where its own port on that rail has another name
  DDPDOCTOR_FIELDS(network, tests, ports)

  const std::string& port_of(Position member) const {
    return member < ports.size() && !ports[member].empty() ? ports[member] : network;
  }
  bool is_rdma() const { return network != tcp_network; }
};

// Whether each test has two ends, and both exist.
bool fits(const LinkSurvey& survey, const Roster& roster);

}  // namespace ddpdoctor
