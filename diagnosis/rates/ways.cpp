#include "diagnosis/rates/ways.h"

namespace ddpdoctor {

Sides sides_of(const Ways& ways) {
  Sides sides;
  for (const auto* way : ways) {
    sides[{way->edge.from, true}].push_back(way);
    sides[{way->edge.to, false}].push_back(way);
  }
  return sides;
}

Rate best_rate(const Ways& ways) {
  Rate best;
  for (const auto* way : ways) best = std::max(best, way->rate);
  return best;
}

Tests tests_of(const Ways& ways) {
  Tests tests;
  for (const auto* way : ways) append(tests, way->tests);
  return tests;
}

Tests alone_among(Tests tests) {
  return those(std::move(tests), [](const LinkTest* test) { return test->was_alone; });
}

const Way& least_retested(const Ways& ways) {
  return *std::ranges::min(ways, {}, [](const Way* way) { return std::pair(way->retests, way->rate * -1); });
}

std::vector<Positions> joined_by(const std::vector<Edge>& edges) {
  std::map<Position, Positions> partners;
  for (const auto [from, to] : edges) {
    partners[from].push_back(to);
    partners[to].push_back(from);
  }
  std::vector<Positions> sets;
  std::set<Position> seen;
  for (const auto& entry : partners) {
    if (!seen.insert(entry.first).second) continue;
    auto& set = sets.emplace_back(Positions{entry.first});
    for (std::size_t i = 0; i < set.size(); ++i)
      append(set, those(partners[set[i]], [&](Position partner) { return seen.insert(partner).second; }));
    std::ranges::sort(set);
  }
  return sets;
}

void Wishes::together(std::vector<Edge> edges, LinkPurpose purpose) {
  if (together_.edges.empty()) together_ = {std::move(edges), purpose};
}

NextTests Wishes::next() const {
  if (alone_.empty() || together_.purpose == LinkPurpose::fan) return together_;
  NextTests next;
  std::set<Position> taken;
  for (const auto& [turn, wish] : alone_) {
    const auto [edge, counts_losses] = wish;
    if (next.edges.size() == at_once_) break;
    if (taken.contains(edge.from) || taken.contains(edge.to)) continue;
    taken.insert({edge.from, edge.to});
    next.edges.push_back(edge);
    next.counts_losses |= counts_losses;
  }
  return next;
}

}  // namespace ddpdoctor
