// Collectives on values that depend on rank and position, and whose results floats hold exactly.
#pragma once

#include <cstdint>
#include <optional>

#include "collectives/communicator.h"
#include "system/units.h"

namespace ddpdoctor {

struct WrongValue {
  std::size_t element = 0;
  float found = 0;
  float expected = 0;
};

struct CheckedCollective {
  std::optional<WrongValue> wrong;
  Rate bus_bandwidth;  // as nccl-tests defines it
};

CheckedCollective checked_broadcast(Communicator& group, std::span<float> values);
CheckedCollective checked_allreduce(Communicator& group, std::span<float> values);

}  // namespace ddpdoctor
