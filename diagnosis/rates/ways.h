// The steps of link_outcome().
#pragma once

#include "diagnosis/rates/link_outcome.h"
#include "diagnosis/rates/samples.h"

namespace ddpdoctor {

using Tests = std::vector<const LinkTest*>;

// One direction of one pair, with all its tests.
struct Way {
  Edge edge;
  Tests tests;
  Rate rate;       // the best
  Rate in_survey;  // the best before any retest
  std::size_t retests = 0;
};
using Ways = std::vector<const Way*>;

// A node's sending or receiving.
struct Side {
  Position node = 0;
  bool is_outbound = false;

  Side facing(const Way& way) const { return {is_outbound ? way.edge.to : way.edge.from, !is_outbound}; }
  Edge toward(Position partner) const { return is_outbound ? Edge{node, partner} : Edge{partner, node}; }
  LinkSuspect suspected_of(LinkFault fault) const {
    return {fault, is_outbound ? std::optional(node) : std::nullopt, is_outbound ? std::nullopt : std::optional(node)};
  }
  auto operator<=>(const Side&) const = default;
};
using Sides = std::map<Side, Ways>;

Sides sides_of(const Ways& ways);
Rate best_rate(const Ways& ways);
Tests tests_of(const Ways& ways);
Tests alone_among(Tests tests);
// The fastest of those. There must be one.
const Way& least_retested(const Ways& ways);
// The sets of at least two nodes that these join, in order.
std::vector<Positions> joined_by(const std::vector<Edge>& edges);

// Collects what each step would have tested next.
class Wishes {
 public:
  explicit Wishes(std::size_t nodes) : at_once_(std::max<std::size_t>(nodes / 32, 1)) {}

  std::size_t at_once() const { return at_once_; }
  // The lowest turn comes first, so suspects take turns with each other and with sound paths.
  void alone(Edge edge, std::size_t turn, bool counts_losses = false) {
    alone_.emplace(turn, std::pair(edge, counts_losses));
  }
  // A fan comes before those, and any other round after them.
  void together(std::vector<Edge> edges, LinkPurpose purpose);
  NextTests next() const;

 private:
  std::size_t at_once_;
  std::multimap<std::size_t, std::pair<Edge, bool>> alone_;
  NextTests together_;
};

struct LinkStudy {
  const LinkSurvey& survey;
  const LinkSetting& setting;
  LinkOutcome outcome;
  Wishes wishes;

  // Either way counts, as it holds up acknowledgements.
  Rate traffic_at(Edge edge) const { return std::max(setting.ends[edge.from].traffic, setting.ends[edge.to].traffic); }
  bool was_starved(const LinkTest& test) const {
    return test.result.was_starved || setting.ends[test.from].is_starved || setting.ends[test.to].is_starved;
  }
};

// Names what is broken or lossy, and returns the ways that it doesn't touch.
Ways without_faults(LinkStudy& study, Ways ways);
// These take the ways among nodes of one kind.
void judge_rates(LinkStudy& study, Ways ways, const Positions& nodes);

}  // namespace ddpdoctor
