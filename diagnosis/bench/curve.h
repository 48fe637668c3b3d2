// One operation's time as a function of size.
#pragma once

#include <map>
#include <optional>

#include "system/fields.h"
#include "system/units.h"

namespace ddpdoctor {

// Cut off at 10^9 s, so that no sum of two overflows.
Latency from_seconds(double length);

using Curve = std::map<Bytes, Latency>;

// time = latency + size / bandwidth
struct Fit {
  Latency latency{};
  Rate bandwidth;
};

// By least squares on relative errors, so that small sizes count as much as large. Nothing where the sizes are too few
// or too close to tell the two terms apart.
std::optional<Fit> fit_to(const Curve& curve);

// Interpolated between the measured sizes, and at the nearest one's rate outside them. The curve must not be empty.
Latency time_at(const Curve& curve, Bytes size);

}  // namespace ddpdoctor
