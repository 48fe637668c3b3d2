
#include <algorithm>
#include <numeric>

#include "facts/limits.h"
#include "predict/paths.h"

namespace ddpdoctor {

std::size_t round_count(std::size_t count) { return count < 2 ? 0 : count - 1 + (count % 2); }

// As in a chess tournament: all but the last stand in a circle, and pair up across a line that turns with each round.
Pairs round_of_pairs(std::size_t count, std::size_t round) {
  const auto circle = round_count(count);
  Pairs pairs;
  if (circle < count && round < circle) pairs.emplace_back(round, circle);
  for (std::size_t step = 1; 2 * step < circle; ++step)
    pairs.emplace_back((round + step) % circle, (round + circle - step) % circle);
  return pairs;
}

std::vector<std::size_t> partner_distances(std::size_t count) {
  if (count <= limits::fully_tested) {
    std::vector<std::size_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::vector<std::size_t> distances{0};
  for (const auto distance : {std::size_t{1}, count / 8, count / 3})
    distances.insert(distances.end(), {distance, count - distance});
  std::ranges::sort(distances);
  return distances;
}

}  // namespace ddpdoctor
