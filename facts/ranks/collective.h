// The collectives, with sizes and bandwidths as nccl-tests defines them.
#pragma once

#include "system/fields.h"
#include "system/units.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Collective, allreduce, broadcast, reduce, allgather, reduce_scatter, alltoall, gather, scatter, sendrecv,
               barrier)
DDPDOCTOR_ENUM(DataType, int8, uint8, int32, uint32, int64, uint64, half, bfloat16, float32, float64)
DDPDOCTOR_ENUM(ReduceOp, sum, prod, min, max, avg)
// Gloo's, for allreduce. PyTorch uses the ring.
DDPDOCTOR_ENUM(Algorithm, ring, bcube)

// "float" and "double", and otherwise the enumerator.
std::string_view type_name(DataType type);
// "all_reduce", "all_gather", and otherwise the enumerator.
std::string_view nccl_tests_name(Collective collective);
std::size_t element_size(DataType type);
bool reduces(Collective collective);
bool has_root(Collective collective);
// Whether the send or the receive buffer has a part for each rank.
bool sends_parts(Collective collective);
bool receives_parts(Collective collective);
// Bus bandwidth over algorithm bandwidth.
double bus_factor(Collective collective, int ranks);

// All that a collective call is, but for its size.
struct Operation {
  Collective collective = Collective::allreduce;
  DataType type = DataType::float32;
  ReduceOp op = ReduceOp::sum;  // where it reduces
  int root = 0;                 // where it has one
  DDPDOCTOR_FIELDS(collective, type, op, root)

  auto operator<=>(const Operation&) const = default;
};

// One row of a sweep.
struct Step {
  Operation operation;
  std::uint64_t count = 0;  // elements; of one part, where there are parts
  DDPDOCTOR_FIELDS(operation, count)

  // The largest that fits in `requested` bytes.
  static Step fitting(const Operation& operation, Bytes requested, int ranks);
  Bytes part_bytes() const { return count * element_size(operation.type); }
  // Of the larger buffer.
  Bytes size(int ranks) const;
  Rate algorithm_bandwidth(int ranks, Latency time) const { return Rate::of(size(ranks), time); }
  Rate bus_bandwidth(int ranks, Latency time) const {
    return algorithm_bandwidth(ranks, time) * bus_factor(operation.collective, ranks);
  }
  auto operator<=>(const Step&) const = default;
};

}  // namespace ddpdoctor
