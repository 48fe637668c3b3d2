#pragma once

#include <cstdint>

namespace ddpdoctor {

// SplitMix64. The standard's distributions may differ between libraries, and every node must draw the same numbers.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    auto bits = state_ += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }

  // Both ends included.
  int between(int low, int high) {
    return low + static_cast<int>(((next() >> 32U) * static_cast<std::uint64_t>(high - low + 1)) >> 32U);
  }

  // From -1 to 1.
  float signed_fraction() { return (static_cast<float>(next() >> 40U) * 0x1p-23F) - 1; }

 private:
  std::uint64_t state_;
};

}  // namespace ddpdoctor
