#pragma once

// From the rates and losses of pairs to the nodes and links at fault.

#include <set>

#include "diagnosis/blame.h"
#include "facts/run.h"

namespace ddpdoctor {

// Of the rate of its peers or of the baseline: under the first is an error, and under the second, of the baseline only,
// a warning.
constexpr double unfit_share = 0.5;
constexpr double baseline_share = 0.7;
// Of the time of a node's CPUs: past it, other work can slow a test.
constexpr double busy_cpu_share = 0.25;

// From causes to symptoms: a node with one is not looked at for the later ones.
enum class LinkFault : std::uint8_t { broken, lossy, slow };

// open: it has not been tested alone often enough. busy: other traffic accounts for it. starved: the tests waited for
// CPUs.
enum class Standing : std::uint8_t { confirmed, open, busy, starved };

// With one end, all that a node sends or receives; with both, one pair's path; with neither, all links.
struct LinkSuspect {
  LinkFault fault{};
  std::optional<Position> from;
  std::optional<Position> to;
  Standing standing = Standing::open;
  bool is_ambiguous = false;           // a pair with an end that no other test has shown to be sound
  std::vector<const LinkTest*> tests;  // those that were alone, or if none was, all
  Rate rate;                           // the best of them
  // Where it is the baseline that it falls short of: unfit_share or baseline_share.
  std::optional<double> under_share;
};

struct LinkOutcome {
  Rate usual;     // the upper quartile of the pairs, unless half of the nodes can do twice that
  Rate standard;  // that, or the baseline's
  std::optional<Rate> baseline;
  Latency latency{};  // the median
  Edge slowest;       // by its best test
  Rate slowest_rate;
  std::size_t nodes = 0;
  std::size_t pairs = 0;  // in either direction
  std::vector<LinkSuspect> suspects;
  std::vector<Edge> scattered;  // faulty pairs that are too many to be faults of their own
  std::set<Position> in_doubt;  // the nodes that have most of those
  std::optional<Edge> retest;   // what to test alone next
};

// It points into `survey`.
LinkOutcome link_outcome(const RunFacts& facts, const LinkSurvey& survey);

// "; the slowest path ...", for each network; empty where no link was tested.
std::string slowest_path_text(const RunFacts& facts);

// What others were doing on a node, which is named by its first member.
Load load_on(const RunFacts& facts, Position node);

}  // namespace ddpdoctor
