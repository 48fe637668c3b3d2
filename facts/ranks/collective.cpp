#include "facts/ranks/collective.h"

#include <array>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

bool has_parts(Collective collective) { return sends_parts(collective) || receives_parts(collective); }

}  // namespace

using enum Collective;

std::string_view type_name(DataType type) {
  return type == DataType::float32 ? "float" : type == DataType::float64 ? "double" : name_of(type);
}

std::string_view nccl_tests_name(Collective collective) {
  return collective == allreduce ? "all_reduce" : collective == allgather ? "all_gather" : name_of(collective);
}

std::size_t element_size(DataType type) {
  constexpr auto sizes = std::to_array<std::size_t>({1, 1, 4, 4, 8, 8, 2, 2, 4, 8});
  return sizes.at(static_cast<std::size_t>(type));
}

bool reduces(Collective collective) { return is_one_of(collective, {allreduce, reduce, reduce_scatter}); }
bool has_root(Collective collective) { return is_one_of(collective, {broadcast, reduce, gather, scatter}); }
bool sends_parts(Collective collective) { return is_one_of(collective, {reduce_scatter, scatter, alltoall}); }
bool receives_parts(Collective collective) { return is_one_of(collective, {allgather, gather, alltoall}); }

double bus_factor(Collective collective, int ranks) {
  const double others = static_cast<double>(ranks - 1) / ranks;
  return collective == allreduce ? 2 * others : has_parts(collective) ? others : 1;
}

Step Step::fitting(const Operation& operation, Bytes requested, int ranks) {
  constexpr Bytes part_alignment = 16;
  if (operation.collective == barrier) return {operation};
  const Bytes bytes = has_parts(operation.collective)
                          ? requested / static_cast<Bytes>(ranks) / part_alignment * part_alignment
                          : requested;
  return {operation, bytes / element_size(operation.type)};
}

Bytes Step::size(int ranks) const {
  return part_bytes() * static_cast<Bytes>(has_parts(operation.collective) ? ranks : 1);
}

}  // namespace ddpdoctor
