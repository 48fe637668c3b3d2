#pragma once

#include "collectives/buffer.h"
#include "facts/bench.h"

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
  Pattern(DataType type, std::span<const std::byte> one_period);
  // Whole periods, starting at this position.
  std::span<const std::byte> tile(std::size_t position) const;

  DataType type_;
  std::vector<std::byte> periods_;
};

}  // namespace ddpdoctor
