#pragma once

#include "collectives/buffer.h"
#include "facts/bench/bench.h"

namespace ddpdoctor {

// Values that depend on rank, position and a salt, and repeat along a buffer, so that filling is copying and checking
// is comparing. They are chosen so that every partial result of a reduction is exact, in any order and at any group
// size.
class Pattern {
 public:
  // A prime, so that a misplaced chunk doesn't line up, and long enough to give every rank a turn.
  static constexpr std::size_t period = 1031;

  // What one rank puts in.
  static Pattern of_rank(const Operation& operation, int rank, int ranks, std::uint32_t salt);
  // What all ranks' values reduce to. It is worked out apart from the kernels, which it therefore checks too.
  static Pattern reduced(const Operation& operation, int ranks, std::uint32_t salt);
  // Allows for the rounding of a library that averages floats by scaling each rank's share first.
  void allow_for_scaling(int ranks);

  // `count` elements of a buffer, from byte `offset`, that stand for positions from `position` on.
  struct Stretch {
    std::size_t offset = 0;
    std::size_t count = 0;
    std::size_t position = 0;
  };
  void fill(Buffer& buffer, const Stretch& stretch) const;
  // Elements are numbered from the stretch's start.
  Wrongs check(Buffer& buffer, const Stretch& stretch) const;

 private:
  Pattern(DataType type, std::vector<std::byte> one_period) : type_(type), periods_(std::move(one_period)) {}
  bool matches(const std::byte* found, const std::byte* expected) const;
  // Whole periods, starting at the stretch's position, and long enough for the buffer to move them at its speed.
  std::span<const std::byte> tile(const Buffer& buffer, const Stretch& stretch) const;

  DataType type_;
  mutable std::vector<std::byte> periods_;  // it grows as tiles are asked for
  double tolerance_ = 0;                    // relative
};

}  // namespace ddpdoctor
