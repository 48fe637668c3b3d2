#pragma once

// What a smoke test measured.

#include "facts/bench/bench.h"

namespace ddpdoctor {

struct PacketLoss {
  std::uint32_t sent = 0;  // TCP segments
  std::uint32_t lost = 0;
  DDPDOCTOR_FIELDS(sent, lost)

  double share() const { return sent == 0 ? 0 : 1.0 * lost / sent; }
};

struct LinkResult {
  Rate rate;                 // zero where the test failed
  Latency latency{};         // half a round trip
  PacketLoss losses;         // over TCP, at a pace that fills no queue
  bool was_starved = false;  // an end waited so long for a CPU that a low rate says nothing of the link
  std::string error;
  DDPDOCTOR_FIELDS(rate, latency, losses, was_starved, error)
};

// Data went from one node to another. A node is named by its first member.
struct LinkTest {
  Position from = 0;
  Position to = 0;
  bool was_alone = false;  // no other pair was being tested
  LinkResult result;
  DDPDOCTOR_FIELDS(from, to, was_alone, result)
};

constexpr std::string_view tcp_network = "TCP";

struct LinkSurvey {
  std::string network;  // tcp_network, or an RDMA port's name
  std::vector<LinkTest> tests;
  DDPDOCTOR_FIELDS(network, tests)

  bool is_rdma() const { return network != tcp_network; }
};

// untested: there is no library to compute with, or no memory free.
DDPDOCTOR_ENUM(ProductOutcome, untested, passed, wrong, failed)

// A checked matrix product on one device.
struct Product {
  Position member = 0;
  std::optional<int> gpu;  // an ordinal; none for one core of the CPU
  std::string model;
  ProductOutcome outcome = ProductOutcome::untested;
  std::string error;
  double flops = 0;        // by the clock
  double best_flops = 0;   // of the fastest product, and on a CPU, without the time in which others ran
  bool is_shared = false;  // another process holds memory on this GPU
  int megahertz = 0;       // the GPU's rated clock
  bool lacks_blas = false;
  DDPDOCTOR_FIELDS(member, gpu, model, outcome, error, flops, best_flops, is_shared, megahertz, lacks_blas)
};

struct Counter {
  std::string name;
  std::uint64_t count = 0;
  bool is_damage = false;  // only a bad cable, port or card raises it, and no load does
  DDPDOCTOR_FIELDS(name, count, is_damage)
};

// What others were doing on a node while the doctor did nothing.
struct Load {
  double cpus = 0;  // the share of the time of those that the doctor may use
  Rate traffic;     // on the job's interface, in its busier direction
  Rate rdma_traffic;
  DDPDOCTOR_FIELDS(cpus, traffic, rdma_traffic)
};

struct Software {
  std::string kernel;
  std::string driver;  // NVIDIA's
  std::string cpu;
  DDPDOCTOR_FIELDS(kernel, driver, cpu)
};

// One look at a node.
struct Vitals {
  Load load;
  std::vector<Counter> counters;
  Software software;
  std::optional<Duration> time;  // since 1970; none where the node could not be read
  DDPDOCTOR_FIELDS(load, counters, software, time)
};

// What all looks at a node add up to.
struct NodeState {
  Position member = 0;
  Load load;                   // the most that was seen
  std::vector<Counter> rises;  // from the first look to the last
  Software software;
  double clock_ahead = 0;  // of the coordinator's, in seconds, and at least
  DDPDOCTOR_FIELDS(member, load, rises, software, clock_ahead)
};

constexpr Bytes largest_group_test = 256 << 20;
constexpr Method group_test_method{.iterations = 3};

// A checked allreduce on all ranks, at growing sizes.
struct GroupTest {
  Backend backend = Backend::gloo;
  std::optional<Row> row;  // the largest, or the first with a wrong value
  std::vector<RankFailure> failures;
  DDPDOCTOR_FIELDS(backend, row, failures)
};

struct SmokeFacts {
  std::vector<NodeState> nodes;
  std::vector<LinkSurvey> links;
  std::vector<Product> products;  // a device that seemed slow has several
  std::optional<GroupTest> collective;
  std::vector<SmokeStage> out_of_time;  // those that the budget left no time for
  DDPDOCTOR_FIELDS(nodes, links, products, collective, out_of_time)
};

// Whether every position and rank exists.
bool fits(const SmokeFacts& smoke, const Roster& roster);

}  // namespace ddpdoctor
