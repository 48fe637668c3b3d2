// A few numbers that stand for a gradient. The sketch of a sum is the sum of the sketches, so those that travel by the
// control channel show, at every step, whether the library under test added the ranks' gradients up.
#pragma once

#include <vector>

#include "system/fields.h"

namespace ddpdoctor {

struct Sketch {
  static constexpr std::size_t parts = 4;

  std::vector<double> sums;  // of each quarter, with fixed pseudo-random signs; none where a value is not finite
  double norm = 0;           // Euclidean; of a sum, the norms added up, which is the scale of its rounding errors
  DDPDOCTOR_FIELDS(sums, norm)

  static Sketch zero() { return {std::vector<double>(parts)}; }
  bool is_finite() const { return sums.size() == parts; }
  Sketch plus(const Sketch& other, double factor = 1) const;
  // Whether the two differ by at most this share of this one's norm.
  bool is_near(const Sketch& other, double tolerance) const;
};

// One rank's part in one bucket's allreduce. What it sends is already divided by the number of ranks.
struct Transfer {
  Sketch sent;
  Sketch received;
  DDPDOCTOR_FIELDS(sent, received)
};

// One bucket at one step.
struct Exchange {
  // Adding 1,024 floats in any order errs by about a tenth of this.
  static constexpr double tolerance = 1e-5;

  int step = 0;  // from 1
  int bucket = 0;
  std::vector<Transfer> ranks;
  std::vector<Sketch> sent_before;  // by rank, a step earlier; none at the first
  DDPDOCTOR_FIELDS(step, bucket, ranks, sent_before)

  Sketch total_sent() const;
  // The ranks that did not get that total. None where it is itself too large for a float, which is no fault of theirs.
  std::vector<int> short_changed() const;
};

}  // namespace ddpdoctor
