#pragma once

#include <chrono>
#include <compare>

namespace ddpdoctor {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;
using Instant = Clock::time_point;
using namespace std::chrono_literals;

inline Duration since(Instant then) { return std::chrono::duration_cast<Duration>(Clock::now() - then); }
inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

struct Rate {
  double bytes_per_second = 0;

  static Rate from_megabits(double megabits) { return {megabits * 1e6 / 8}; }
  auto operator<=>(const Rate&) const = default;
};

}  // namespace ddpdoctor
