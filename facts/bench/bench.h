// What a sweep measured.
#pragma once

#include "facts/bench/sweep.h"
#include "facts/network/link_test.h"
#include "facts/network/paths.h"

namespace ddpdoctor {

struct WrongValue {
  int rank = 0;
  std::uint64_t element = 0;  // in that rank's result
  std::string found;
  std::string expected;
  DDPDOCTOR_FIELDS(rank, element, found, expected)

  std::string text() const { return "element " + std::to_string(element) + " is " + found + ", not " + expected; }
};

struct Wrongs {
  std::uint64_t count = 0;
  std::optional<WrongValue> first;
  DDPDOCTOR_FIELDS(count, first)

  void add(const Wrongs& more) {
    count += more.count;
    if (!first) first = more.first;
  }
};

// One placement of one row, over all ranks.
struct Measurement {
  Latency time{};  // of one operation, combined as -a says
  Latency p50{};   // these two take the slowest rank of each iteration
  Latency p99{};
  int slowest_rank = 0;
  Wrongs wrong;
  DDPDOCTOR_FIELDS(time, p50, p99, slowest_rank, wrong)
};

struct Row {
  Step step;
  Measurement out_of_place;
  Measurement in_place;
  DDPDOCTOR_FIELDS(step, out_of_place, in_place)

  // Wherever a row has one figure, it is from this.
  Latency mean_time() const { return (out_of_place.time + in_place.time) / 2; }
};

// The rate at which one rank sends to another while nothing else uses their network cards.
struct Hop {
  int from = 0;
  int to = 0;
  Rate rate;
  DDPDOCTOR_FIELDS(from, to, rate)
};

// Memory that ranks draw on: a machine's, a cgroup's, a GPU's, or one process's address space.
struct MemoryPool {
  std::string id;  // equal for members that share it; empty for a limit on each process
  std::string name;
  Bytes free = 0;
  bool is_gpu = false;
  DDPDOCTOR_FIELDS(id, name, free, is_gpu)
};

// The pool that leaves a rank the least.
struct MemoryLimit {
  Position member = 0;
  MemoryPool pool;
  int ranks = 1;
  Bytes largest_size = 0;
  DDPDOCTOR_FIELDS(member, pool, ranks, largest_size)
};

struct BenchFacts {
  std::optional<MemoryLimit> memory;
  std::vector<Hop> hops;
  std::vector<Row> rows;
  std::vector<RankFailure> failures;  // what ended the sweep early
  Backend backend = Backend::gloo;
  Tensors tensors = Tensors::cpu;
  Strings transports;        // as in GroupRun
  std::vector<Hop> retests;  // each by itself
  std::vector<int> pids;     // by rank
  std::vector<RankRoutes> routes;
  DDPDOCTOR_FIELDS(memory, hops, rows, failures, backend, tensors, transports, retests, pids, routes)
};

// Those of the ring, each with the best of its tests.
std::vector<Hop> best_hops(const BenchFacts& bench);

// `pools` has a list for each member.
std::optional<MemoryLimit> tightest_memory(const Roster& roster, const std::vector<std::vector<MemoryPool>>& pools,
                                           int buffers);

// The sweep that every member was given, if it is one that this group can run.
const Sweep* agreed_sweep(const Roster& roster);
// Those of rank 0's group, which the sizes and bandwidths are about.
int sweep_ranks(const Roster& roster);
// The rows that a sweep has once it is cut to the memory; none without an agreed one.
std::vector<Step> planned_steps(const Roster& roster, const BenchFacts& bench);

// The member that runs each rank.
std::vector<Position> members_by_rank(const Roster& roster);
// Each node's, with the nodes in the order of their first.
std::vector<std::vector<int>> ranks_by_node(const Roster& roster);

}  // namespace ddpdoctor
