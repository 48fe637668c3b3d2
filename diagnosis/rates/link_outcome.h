// From the rates and losses of pairs to the nodes, links and uplinks at fault.
#pragma once

#include <set>

#include "diagnosis/blame.h"
#include "facts/network/link_test.h"
#include "facts/smoke/smoke.h"

namespace ddpdoctor {

// What is known of a node apart from the tests.
struct LinkEnd {
  std::string kind;  // equal for nodes that should be equally fast
  Rate traffic;      // of others
  bool is_starved = false;
  bool is_bare_metal = false;
  bool is_in_baseline = false;
};

struct LinkSetting {
  Bars bars;
  std::optional<Rate> baseline;
  std::optional<Rate> least;
  bool can_fan = false;
  std::vector<LinkEnd> ends;  // by member
};

// From causes to symptoms: a node with one is not looked at for the later ones.
enum class LinkFault : std::uint8_t { broken, lossy, slow };

// open: it has not been tested alone often enough. busy: other traffic accounts for it. noisy: the tests scatter too
// much, or waited for CPUs.
enum class Standing : std::uint8_t { confirmed, open, busy, noisy };

// What a rate is held to.
enum class Measuring : std::uint8_t { peers, baseline, least };

// With one end, all that a node sends or receives; with both, one pair's path; with neither, all links.
struct LinkSuspect {
  LinkFault fault{};
  std::optional<Position> from;
  std::optional<Position> to;
  Standing standing = Standing::open;
  // A pair with an end that no other test has shown to be sound, or a node beside two that may share a hypervisor.
  bool is_ambiguous = false;
  bool is_grave = true;                // past the bar of an error
  std::vector<const LinkTest*> tests;  // those that were alone, or if none was, all
  Rate rate;                           // the best
  Rate level;
  Measuring measuring = Measuring::peers;
};

struct Estimate {
  Rate rate;
  double noise = 0;  // as a share of that
};

struct NodeRates {
  Estimate out;
  Estimate in;
  Rate worst;  // of its paths, each by its best test
};

// Groups of nodes that are slower between them than within.
struct Uplink {
  std::vector<Positions> groups;  // none where the tests don't show who belongs together
  Rate within;
  Rate alone;
  Rate together;  // of all pairs at once, out of the group that gets least; zero if time ran out
  std::size_t pairs = 0;
  std::optional<LinkSuspect> thin;  // where even one pair alone is slow

  double oversubscription() const { return within * static_cast<double>(pairs) / together; }
};

// Tests to run at the same time.
struct NextTests {
  std::vector<Edge> edges;
  LinkPurpose purpose = LinkPurpose::survey;  // which here means alone
  bool counts_losses = false;
};

struct LinkOutcome {
  Rate standard;      // the best that like nodes show; of the commonest kind
  Latency latency{};  // the median
  Edge slowest;       // by its best test
  Rate slowest_rate;
  std::size_t pairs = 0;    // in either direction
  std::size_t unshown = 0;  // paths that were only tested in a crowd
  std::map<Position, NodeRates> nodes;
  std::vector<LinkSuspect> suspects;
  std::vector<Uplink> uplinks;
  std::set<Position> neighbours;  // fast only with each other
  std::vector<Edge> scattered;    // faulty pairs that are too many to be faults of their own
  std::set<Position> in_doubt;    // the nodes that have most of those
  NextTests next;
};

// It points into `survey`.
LinkOutcome link_outcome(const LinkSurvey& survey, const LinkSetting& setting);

}  // namespace ddpdoctor
