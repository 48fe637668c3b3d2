// What the rates among like nodes are held to, and whether retests bear a shortfall out.
#pragma once

#include "diagnosis/rates/ways.h"

namespace ddpdoctor {

class Yardstick {
 public:
  // It takes out of `ways` those between nodes that are fast only with each other.
  Yardstick(LinkStudy& study, Ways& ways, const Positions& nodes);

  Rate standard() const { return standard_; }
  // Whether the standard may only be that of virtual machines on one hypervisor.
  bool is_doubtful() const { return is_doubtful_; }
  // The least that is no warning, by the standard, the baseline and --min-link.
  Rate enough() const { return bar(study_.setting.bars.warning); }
  // The least that makes a side a telling partner. It is less than enough() where all fall short of that.
  Rate able() const;
  // Whether it has shown all that one stream can: the sender's core was the limit, and was no slower than cores may be.
  bool outran_a_core(const Way& way) const;

  // Fills in the suspect from the tests of `ways`, and asks for `next` while they don't settle it. Nothing for a mild
  // shortfall that is not borne out: whatever the noise, that is shown to be fit.
  std::optional<LinkSuspect> weigh(LinkSuspect suspect, const Ways& ways, Edge next, std::size_t attempts);
  std::optional<LinkSuspect> weigh(LinkSuspect suspect, const Ways& ways);

 private:
  enum class Reach : std::uint8_t { wide, narrow, unknown };

  Rate bar(double shortfall) const;
  Reach reach_of(const Positions& fast, const Ways& ways, const Positions& nodes);
  std::optional<Rate> fan_rate(Position from, Position one, Position other);
  Samples samples_of(const Ways& ways) const;

  LinkStudy& study_;
  Rate standard_;
  bool is_doubtful_ = false;
  Ways exemplars_;  // which are retested in turn with the suspects
  Samples reference_;
  std::size_t references_tried_ = 0;
};

// What no side accounts for: `ways` are between sides that are able, and `sides` has the best of each.
void judge_paths(LinkStudy& study, Yardstick& yardstick, const Ways& ways, const std::map<Side, Rate>& sides);

// With `groups`, it measures the uplink between those. Otherwise it looks for one in the `crowded` tests, which were
// slow beside others although their ways are fast alone.
std::optional<Uplink> find_uplink(LinkStudy& study, const Ways& ways, const Tests& crowded, Uplink uplink);

}  // namespace ddpdoctor
