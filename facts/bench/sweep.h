// What `bench` was asked to measure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "facts/ranks/collective.h"

namespace ddpdoctor {

// nccl-tests' -z and -a, in the order of their numbers.
DDPDOCTOR_ENUM(Blocking, none, barrier_each, wait_each, untimed_barrier)
DDPDOCTOR_ENUM(Average, first_rank, mean, min, max)

DDPDOCTOR_ENUM(Transport, tcp, ibverbs)

// nccl-tests' -R.
DDPDOCTOR_ENUM(BufferRegistration, none, local, symmetric)

// How each row is measured.
struct Method {
  int iterations = 20;
  int grouped = 1;  // operations in an iteration
  int warmups = 1;
  int checks = 1;
  Blocking blocking = Blocking::none;
  Algorithm algorithm = Algorithm::ring;
  int graph_launches = 0;  // of a CUDA graph that holds all iterations
  BufferRegistration registration = BufferRegistration::none;
  DDPDOCTOR_FIELDS(iterations, grouped, warmups, checks, blocking, algorithm, graph_launches, registration)
};

DDPDOCTOR_ENUM(SplitBy, bit_and, bit_or, modulo, quotient)

// NCCL_TESTS_SPLIT: processes of one colour form a group, and all groups run at the same time.
struct Split {
  SplitBy by = SplitBy::bit_and;
  int operand = 0;
  int ranks_a_process = 1;
  DDPDOCTOR_FIELDS(by, operand, ranks_a_process)

  int colour_of(int rank) const;
  // The ranks of its group, among so many in all.
  std::vector<int> group_of(int rank, int ranks) const;
  int smallest_group(int ranks) const;
};

constexpr int every_root = -1;

struct Sweep {
  std::vector<Collective> collectives;
  std::vector<DataType> types;
  std::vector<ReduceOp> ops;
  int root = 0;
  Bytes min_bytes = 8;
  Bytes max_bytes = 32 << 20;
  Bytes step_bytes = 1 << 20;
  int step_factor = 4;          // above 1, it overrides step_bytes
  bool has_empty_rows = false;  // sizes that hold no element are listed too
  int cycles = 1;               // 0: as many as fit in the limit of rows
  Method method;
  Average average = Average::mean;
  std::optional<Rate> least_bandwidth;
  std::optional<Bytes> gradient_bytes;
  Transport transport = Transport::tcp;  // Gloo's
  Split split;
  DDPDOCTOR_FIELDS(collectives, types, ops, root, min_bytes, max_bytes, step_bytes, step_factor, has_empty_rows, cycles,
                   method, average, least_bandwidth, gradient_bytes, transport, split)
};

bool is_within_limits(const Sweep& sweep);
// Each setting, as "-n 20". Sweeps are the same if these are.
std::vector<std::string> settings_of(const Sweep& sweep);

// The rows in order, without those above `largest`. Nothing where there would be more than the limit.
std::optional<std::vector<Step>> steps_of(const Sweep& sweep, int ranks, Bytes largest);

// A rank's memory, as a multiple of the largest size.
int buffers_needed(const Sweep& sweep);

}  // namespace ddpdoctor
