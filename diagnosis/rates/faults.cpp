// Paths that move nothing, or lose packets.
#include <utility>

#include "diagnosis/rates/ways.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t sightings = 2;

double loss_on(const Way& way) { return way.tests.front()->result.losses.share(); }

class FaultSearch {
 public:
  FaultSearch(LinkStudy& study, const Ways& ways, LinkFault fault)
      : study_(study), ways_(ways), fault_(fault), sides_(sides_of(ways)) {
    for (const auto* way : ways) {
      // One test that gets through shows that a way can. Loss is a matter of chance, so there the tests vote.
      const auto tests = telling(way->tests);
      const auto faulty = std::ranges::count_if(tests, [&](const LinkTest* test) { return shows_fault(*test); });
      if (fault == LinkFault::lossy ? std::cmp_greater(2 * faulty, tests.size()) : way->rate <= Rate{}) {
        bad_.insert(way);
      } else if (!tests.empty()) {
        sound_sides_.insert({{way->edge.from, true}, {way->edge.to, false}});
      }
    }
  }

  // Lost acknowledgements slow the other direction too, so that goes with them.
  Ways untouched() {
    if (bad_.empty()) return ways_;
    find_nodes();
    find_pairs();
    return those(ways_, [&](const Way* way) { return !bad_.contains(way) && !has_blamed_end(*way); });
  }

 private:
  Tests telling(Tests tests) const {
    // A lossy path can stall a test so that it sends too few packets to lose any.
    constexpr std::uint32_t enough_packets = 200;
    return those(std::move(tests), [&](const LinkTest* test) {
      return fault_ == LinkFault::broken || test->result.losses.sent >= enough_packets || shows_fault(*test);
    });
  }

  bool shows_fault(const LinkTest& test) const {
    const auto& losses = test.result.losses;
    return fault_ == LinkFault::broken ? test.result.rate <= Rate{} : losses.lost >= 2 && losses.share() >= 0.0025;
  }

  bool has_blamed_end(const Way& way) const { return blamed_.contains(way.edge.from) || blamed_.contains(way.edge.to); }
  Ways bad_among(const Ways& ways) const {
    return those(ways, [&](const Way* way) { return bad_.contains(way); });
  }

  // A side is suspect where it fails with most of the partners that do well with someone.
  void find_nodes() {
    for (const auto& [side, all] : sides_) {
      const auto ways = those(all, [&, own = side](const Way* way) {
        return sound_sides_.contains(own.facing(*way)) && !telling(way->tests).empty();
      });
      const auto bad = bad_among(ways).size();
      if (bad >= 2 && 10 * bad >= 7 * ways.size() && add(side.suspected_of(fault_), ways)) blamed_.insert(side.node);
    }
  }

  // A node that is just about on the line has some ways past it, which is no fault of its partners.
  bool is_on_the_line(const Way& way) const {
    if (fault_ == LinkFault::broken || loss_on(way) > 0.01) return false;
    const auto is_alike = [&](const Way* other) { return 4 * loss_on(*other) >= loss_on(way); };
    return std::ranges::any_of(std::array{Side{way.edge.from, true}, Side{way.edge.to, false}}, [&](Side side) {
      const auto& ways = sides_.at(side);
      return ways.size() > 1 && 4 * std::ranges::count_if(ways, is_alike) > 3 * std::ssize(ways);
    });
  }

  void find_pairs() {
    auto& outcome = study_.outcome;
    const auto left =
        those(bad_among(ways_), [&](const Way* way) { return !has_blamed_end(*way) && !is_on_the_line(*way); });
    const auto by_side = sides_of(left);
    const bool is_a_pattern = left.size() > std::max<std::size_t>(outcome.nodes.size(), 6);
    Ways scattered;
    for (const auto* way : left) {
      const auto [from, to] = way->edge;
      bool is_scattered = is_a_pattern;
      for (const Side side : {Side{from, true}, Side{to, false}}) {
        // Three bad partners are hardly three faults.
        if (by_side.at(side).size() < 3 && !is_a_pattern) continue;
        is_scattered = true;
        outcome.in_doubt.insert(side.node);
      }
      if (is_scattered) {
        scattered.push_back(way);
        outcome.scattered.push_back(way->edge);
      } else {
        // An end with two bad partners may be what is wrong with both.
        const auto is_unproven = [&](Side side) {
          return !sound_sides_.contains(side) || (fault_ == LinkFault::lossy && by_side.at(side).size() > 1);
        };
        add({fault_, from, to, Standing::open, is_unproven({from, true}) || is_unproven({to, false})}, {way});
      }
    }
    // Congestion looks the same, so they are tested alone until some stay bad.
    const auto retested =
        those(scattered, [&](const Way* way) { return !alone_among(telling(way->tests)).empty(); }).size();
    if (retested < std::min(sightings, scattered.size())) study_.wishes.alone(least_retested(scattered).edge, 0, true);
  }

  // False where tests alone have cleared it.
  bool add(LinkSuspect suspect, const Ways& ways) {
    const auto alone = alone_among(telling(tests_of(ways)));
    const auto faulty = those(alone, [&](const LinkTest* test) { return shows_fault(*test); }).size();
    if (alone.size() - faulty >= sightings && alone.size() > 2 * faulty) return false;
    suspect.tests = alone.empty() ? telling(tests_of(ways)) : alone;
    suspect.rate = best_rate(ways);
    // A full queue drops.
    const auto is_full = [&](const Way* way) { return study_.traffic_at(way->edge) > best_rate(ways_) * 0.5; };
    suspect.standing = fault_ == LinkFault::lossy && std::ranges::all_of(ways, is_full) ? Standing::busy
                       : faulty >= sightings                                            ? Standing::confirmed
                                                                                        : Standing::open;
    if (suspect.standing == Standing::open && alone_among(tests_of(ways)).size() < most_attempts) {
      // With a partner that no fault has been found in, where there is one.
      const auto cost = [&](const Way* way) {
        return std::pair(blamed_.count(way->edge.from) + blamed_.count(way->edge.to), way->retests);
      };
      study_.wishes.alone(std::ranges::min(ways, {}, cost)->edge, 0, true);
    }
    study_.outcome.suspects.push_back(std::move(suspect));
    return true;
  }

  LinkStudy& study_;
  const Ways& ways_;
  LinkFault fault_;
  Sides sides_;
  std::set<const Way*> bad_;
  std::set<Side> sound_sides_;
  std::set<Position> blamed_;
};

}  // namespace

Ways without_faults(LinkStudy& study, Ways ways) {
  for (const auto fault : {LinkFault::broken, LinkFault::lossy}) ways = FaultSearch(study, ways, fault).untouched();
  return ways;
}

}  // namespace ddpdoctor
