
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

namespace {

constexpr std::size_t surely_surveyed = 12;  // nodes, whose every pair fits in a minute
std::size_t neighbourly_rounds(std::size_t count) { return count > surely_surveyed ? 2 : 0; }

}  // namespace

std::size_t survey_rounds(std::size_t count) { return neighbourly_rounds(count) + round_count(count); }

Pairs survey_round(std::size_t count, std::size_t round) {
  Pairs pairs;
  if (round < neighbourly_rounds(count)) {
    for (auto first = round; first + 1 < count; first += 2) pairs.emplace_back(first, first + 1);
    return pairs;
  }
  // A step that shares no factor with the circle takes the rounds from all around it.
  const auto circle = round_count(count);
  auto step = std::max<std::size_t>(circle * 3 / 8, 1);
  while (std::gcd(step, circle) != 1) ++step;
  for (const auto& [a, b] : round_of_pairs(count, (round - neighbourly_rounds(count)) * step % circle))
    pairs.emplace_back(std::minmax(a, b));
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
