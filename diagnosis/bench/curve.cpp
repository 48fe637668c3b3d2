#include "diagnosis/bench/curve.h"

#include <algorithm>

namespace ddpdoctor {

Latency from_seconds(double length) {
  return std::chrono::round<Latency>(std::chrono::duration<double>(std::min(length, 1e9)));
}

std::optional<Fit> fit_to(const Curve& curve) {
  if (curve.size() < 3 || curve.rbegin()->second < 2 * curve.begin()->second || curve.begin()->second <= 0ns)
    return std::nullopt;
  // Dividing each point by its time gives 1 = latency * u + cost * v.
  double uu = 0;
  double uv = 0;
  double vv = 0;
  double u_sum = 0;
  double v_sum = 0;
  for (const auto& [size, time] : curve) {
    const double u = 1 / seconds(std::max(time, 1ns));
    const double v = static_cast<double>(size) * u;
    uu += u * u;
    uv += u * v;
    vv += v * v;
    u_sum += u;
    v_sum += v;
  }
  const double determinant = (uu * vv) - (uv * uv);
  const double latency = ((u_sum * vv) - (v_sum * uv)) / determinant;
  const double cost = ((v_sum * uu) - (u_sum * uv)) / determinant;
  // Where even the smallest size is nearly all transfer, the latency would be noise.
  const bool shows_latency = latency > seconds(curve.begin()->second) / 4;
  return shows_latency && cost > 0 ? std::optional(Fit{from_seconds(latency), {1 / cost}}) : std::nullopt;
}

Latency time_at(const Curve& curve, Bytes size) {
  const auto above = curve.lower_bound(size);
  const auto& [low_size, low_time] = *(above == curve.begin() ? above : std::prev(above));
  if (above == curve.begin() || above == curve.end())
    return from_seconds(seconds(low_time) * static_cast<double>(size) / static_cast<double>(low_size));
  const double way = static_cast<double>(size - low_size) / static_cast<double>(above->first - low_size);
  return low_time + from_seconds(way * seconds(above->second - low_time));
}

}  // namespace ddpdoctor
