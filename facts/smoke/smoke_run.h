#pragma once

// What a smoke test measured.

#include "facts/bench/bench.h"
#include "facts/gpu/health.h"

namespace ddpdoctor {

// untested: there is no library to compute with, or no memory free. left_alone: another process has the GPU.
DDPDOCTOR_ENUM(ProductOutcome, untested, passed, wrong, failed, left_alone, bad_memory)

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
  DataType precision = DataType::float32;
  std::string bits;    // a digest of a result that was rounded
  std::string recipe;  // all that those depend on, apart from the model
  Bytes memory_tested = 0;
  GpuLoad load;
  DDPDOCTOR_FIELDS(member, gpu, model, outcome, error, flops, best_flops, is_shared, megahertz, lacks_blas, precision,
                   bits, recipe, memory_tested, load)
};

// What to do on a device.
struct ProductPlan {
  std::optional<int> gpu;
  Duration length{};
  Duration limit{};  // for each wait on a GPU
  bool uses_tensor_cores = true;
  bool tests_memory = false;
  DDPDOCTOR_FIELDS(gpu, length, limit, uses_tensor_cores, tests_memory)
};

struct CopyRetest {
  Position member = 0;
  GpuCopies copies;
  DDPDOCTOR_FIELDS(member, copies)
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

// A network card, as far as it can be read without root.
struct Card {
  std::string name;   // of the interface, or of the RDMA device
  std::string model;  // its driver and PCI id; empty for a virtual one
  std::string firmware;
  std::string pcie;  // "x16 at 32.0 GT/s"
  std::string guid;
  DDPDOCTOR_FIELDS(name, model, firmware, pcie, guid)
};

struct Software {
  std::string kernel;
  std::string driver;  // NVIDIA's
  std::string cpu;
  DDPDOCTOR_FIELDS(kernel, driver, cpu)
};

struct Hardware {
  std::string product;  // its maker and model
  std::string bios;
  std::string serial;  // mostly only root may read it
  bool is_bare_metal = false;
  Bytes memory = 0;
  std::vector<Card> cards;  // the job's interface, and then the RDMA devices
  DDPDOCTOR_FIELDS(product, bios, serial, is_bare_metal, memory, cards)
};

// One look at a node.
struct Vitals {
  Load load;
  std::vector<Counter> counters;
  Software software;
  std::optional<Duration> time;  // since 1970; none where the node could not be read
  Hardware hardware;
  DDPDOCTOR_FIELDS(load, counters, software, time, hardware)
};

// What all looks at a node add up to.
struct NodeState {
  Position member = 0;
  Load load;                   // the most that was seen
  std::vector<Counter> rises;  // from the first look to the last
  Software software;
  double clock_ahead = 0;  // of the coordinator's, in seconds, and at least
  Hardware hardware;
  DDPDOCTOR_FIELDS(member, load, rises, software, clock_ahead, hardware)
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

// The same on some of the members, where they have too many ranks for one group.
struct PartTest {
  Positions members;
  GroupTest test;  // its ranks are numbered within the part
  DDPDOCTOR_FIELDS(members, test)
};

// One node's sending or receiving, or one device, under a long load.
struct Endurance {
  Position member = 0;
  std::string network;  // empty for a device
  bool is_outbound = false;
  std::optional<int> gpu;
  std::vector<double> first;  // a few rates from each end of the soak, in bytes or FLOP a second
  std::vector<double> last;
  std::optional<double> dip;  // the least that the best of three tests in a row has been
  DDPDOCTOR_FIELDS(member, network, is_outbound, gpu, first, last, dip)
};

// A path that had worked moved nothing, or next to nothing.
struct Outage {
  std::string network;
  LinkTest test;
  Duration after{};
  DDPDOCTOR_FIELDS(network, test, after)
};

struct Soak {
  Duration took{};
  int rounds = 0;
  std::vector<Endurance> endurances;
  std::vector<Outage> outages;  // the first few hundred
  DDPDOCTOR_FIELDS(took, rounds, endurances, outages)
};

struct SmokeFacts {
  std::vector<NodeState> nodes;
  std::vector<LinkSurvey> links;
  std::vector<Product> products;  // a device that seemed slow has several
  std::optional<GroupTest> collective;
  std::vector<SmokeStage> out_of_time;  // those that the budget left no time for
  std::vector<PartTest> parts;          // in place of `collective`
  std::optional<Soak> soak;
  std::vector<CopyRetest> copies;
  std::vector<PartTest> node_tests;  // of NCCL within each node; where one seemed slow, several of each
  std::vector<HealthView> health;    // by member, from after the tests
  DDPDOCTOR_FIELDS(nodes, links, products, collective, out_of_time, parts, soak, copies, node_tests, health)
};

// Whether every position and rank exists.
bool fits(const SmokeFacts& smoke, const Roster& roster);

}  // namespace ddpdoctor
