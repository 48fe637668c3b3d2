#include "diagnosis/blame.h"

#include <algorithm>
#include <set>

namespace ddpdoctor {
namespace {

using Peers = std::map<std::size_t, std::set<std::size_t>>;

FailureShape opposite(FailureShape pattern) {
  return pattern == FailureShape::inbound ? FailureShape::outbound : FailureShape::inbound;
}

Peers peers_by(const std::vector<Edge>& edges, FailureShape pattern) {
  Peers peers;
  for (const auto [from, to] : edges) {
    if (from == to) continue;
    if (pattern != FailureShape::outbound) peers[to].insert(from);
    if (pattern != FailureShape::inbound) peers[from].insert(to);
  }
  return peers;
}

class Cover {
 public:
  explicit Cover(const std::vector<Edge>& failed) : failed_(failed), covered_(failed.size()) {
    for (std::size_t i = 0; i < failed.size(); ++i) {
      touching_[failed[i].from].push_back(i);
      if (failed[i].from != failed[i].to) touching_[failed[i].to].push_back(i);
    }
  }

  // Blames these vertices together, so that an edge between two of them counts against both.
  void blame(const std::vector<std::size_t>& vertices, FailureShape pattern) {
    const auto first_new = culprits_.size();
    for (const auto vertex : vertices) {
      Culprit culprit{vertex, pattern};
      for (const auto i : touching_[vertex]) {
        const auto end = pattern == FailureShape::inbound ? failed_[i].to : failed_[i].from;
        if (!covered_[i] && (pattern == FailureShape::scattered || end == vertex)) culprit.failures.push_back(i);
      }
      if (!culprit.failures.empty()) culprits_.push_back(std::move(culprit));
    }
    for (auto n = first_new; n < culprits_.size(); ++n) {
      for (const auto i : culprits_[n].failures) covered_[i] = true;
    }
  }

  // Gives each open edge that touches a culprit to that culprit.
  void absorb() {
    for (auto& culprit : culprits_) {
      for (const auto i : touching_[culprit.vertex]) {
        if (!covered_[i]) culprit.failures.push_back(i);
        covered_[i] = true;
      }
    }
  }

  std::vector<Edge> open_edges() const {
    std::vector<Edge> open;
    for (std::size_t i = 0; i < failed_.size(); ++i) {
      if (!covered_[i]) open.push_back(failed_[i]);
    }
    return open;
  }

  std::vector<Culprit> take() { return std::move(culprits_); }

 private:
  const std::vector<Edge>& failed_;
  std::vector<bool> covered_;
  std::map<std::size_t, std::vector<std::size_t>> touching_;
  std::vector<Culprit> culprits_;
};

std::vector<std::size_t> most_connected(const std::vector<Edge>& edges, FailureShape likelier) {
  auto peers = peers_by(edges, FailureShape::scattered);
  for (const auto [from, to] : edges) peers.try_emplace(from);  // a vertex that failed only with itself
  std::size_t most = 0;
  for (const auto& [vertex, others] : peers) most = std::max(most, others.size());
  std::vector<std::size_t> vertices;
  for (const auto& [vertex, others] : peers) {
    if (others.size() == most) vertices.push_back(vertex);
  }
  if (most < 2) return vertices;
  // Where two groups fail in one direction only, the direction tells them apart.
  const auto at_other_end = peers_by(edges, opposite(likelier));
  auto one_sided = vertices;
  std::erase_if(one_sided, [&](std::size_t vertex) { return at_other_end.contains(vertex); });
  return one_sided.empty() ? vertices : one_sided;
}

}  // namespace

Disagreement disagreement(const std::vector<std::optional<std::string>>& values, const std::string& preferred) {
  std::map<std::string, int> votes;
  for (const auto& value : values) {
    if (value) ++votes[*value];
  }
  if (votes.empty()) return {};
  const auto strength = [&](const auto& vote) { return std::pair(vote.second, vote.first == preferred); };
  Disagreement result{.usual = std::ranges::max_element(votes, {}, strength)->first};
  for (Position i = 0; i < values.size(); ++i) {
    if (values[i] && values[i] != result.usual) result.dissenters.push_back(i);
  }
  return result;
}

std::vector<Culprit> find_culprits(const std::vector<Edge>& tested, const std::vector<Edge>& failed,
                                   std::size_t least_peers, FailureShape likelier) {
  Cover cover(failed);
  for (const auto pattern : {likelier, opposite(likelier)}) {
    auto tested_peers = peers_by(tested, pattern);
    std::vector<std::size_t> cut_off;
    for (const auto& [vertex, peers] : peers_by(failed, pattern)) {
      if (peers.size() >= std::max(least_peers, tested_peers[vertex].size())) cut_off.push_back(vertex);
    }
    cover.blame(cut_off, pattern);
    cover.absorb();
  }
  for (auto open = cover.open_edges(); !open.empty(); open = cover.open_edges()) {
    cover.blame(most_connected(open, likelier), FailureShape::scattered);
  }
  return cover.take();
}

}  // namespace ddpdoctor
