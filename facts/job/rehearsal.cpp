#include "facts/job/rehearsal.h"

#include <algorithm>

#include "facts/limits.h"

namespace ddpdoctor {

int Rehearsal::ranks() const {
  int sum = 0;
  for (const auto& part : parts) sum += std::clamp(part.ranks, 0, limits::job_ranks);
  return sum;
}

bool Rehearsal::has_passed() const {
  const int all = ranks();
  return all > 0 && std::ranges::all_of(
                        parts, [&](const RehearsalPart& part) { return part.has_passed() && part.world_size == all; });
}

}  // namespace ddpdoctor
