// From who failed with whom to who is at fault.
#pragma once

#include <map>

#include "diagnosis/finding.h"

namespace ddpdoctor {

// The members whose value differs from the commonest; `preferred` wins a tie. Members with no value have no say.
struct Disagreement {
  std::string usual;
  Positions dissenters;
};
Disagreement disagreement(const std::vector<std::optional<std::string>>& values, const std::string& preferred = "");

struct Edge {
  std::size_t from = 0;
  std::size_t to = 0;
  auto operator<=>(const Edge&) const = default;
};

// inbound, outbound: every tested edge into or out of the culprit failed. scattered: only some did.
enum class FailureShape : std::uint8_t { inbound, outbound, scattered };

struct Culprit {
  std::size_t vertex = 0;
  FailureShape pattern = FailureShape::scattered;
  std::vector<std::size_t> failures;  // indexes into `failed`
};

// The fewest vertices that plausibly explain the failed edges. Where nothing tells an edge's ends apart, both are
// named. A vertex needs `least_peers` tested peers to be singled out by a pattern.
std::vector<Culprit> find_culprits(const std::vector<Edge>& tested, const std::vector<Edge>& failed,
                                   std::size_t least_peers, FailureShape likelier);

}  // namespace ddpdoctor
