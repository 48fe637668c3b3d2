#pragma once

// Which of many nodes are tested with which.

#include <cstddef>
#include <utility>
#include <vector>

namespace ddpdoctor {

using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;

// The rounds that it takes for all pairs of so many to meet, with nobody in two pairs of one round.
std::size_t round_count(std::size_t count);
// One of those rounds. Where the count is odd, one sits out.
Pairs round_of_pairs(std::size_t count, std::size_t round);

// How far round a ring of so many each one's partners are, from 0 up. Past limits::fully_tested it is a few: the
// neighbours, and some far away.
std::vector<std::size_t> partner_distances(std::size_t count);

}  // namespace ddpdoctor
