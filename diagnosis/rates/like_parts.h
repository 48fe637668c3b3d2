// The model of the links for what is timed by itself: a device, a copy, or one node's allreduce.
#pragma once

#include "diagnosis/rates/link_outcome.h"
#include "diagnosis/rates/samples.h"

namespace ddpdoctor {

struct PartSpeed {
  std::vector<double> rates;  // one for each test
  double rate = 0;            // the best
  double unhindered = 0;      // where it is known, what that would be without others' work
  bool is_busy = false;
  bool is_restless = false;  // its speed changes by the second, so it gets all of its attempts

  double usual = 0;  // the best that like parts show
  double baseline = 0;
  double share = 1;                  // of the greater of those two
  std::optional<Standing> standing;  // where that is a shortfall
  bool is_grave = false;
  bool is_wanted = false;  // for a retest: as a suspect, or as the yardstick of one

  void add(double next) {
    rates.push_back(next);
    rate = std::max(rate, next);
  }
  // A mild shortfall that retests don't bear out is shown to be fit, whatever the noise.
  bool is_slow() const { return standing == Standing::confirmed || (standing && is_grave); }
};

// Fills in the second half of each. `baseline` is 0 where there is none.
void judge_like_parts(const std::vector<PartSpeed*>& parts, double baseline, Bars bars);

// What the best of a node's like rails get, where this one is far behind them. Nothing else shows a rail that is slow
// on every node, or on one of two.
std::optional<Rate> level_of_other_rails(const LinkSurvey& own, const std::vector<const LinkSurvey*>& like);

}  // namespace ddpdoctor
