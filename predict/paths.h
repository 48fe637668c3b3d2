// Which connections Gloo and NCCL will make, and whether they would get through.
#pragma once

#include "facts/network/paths.h"

namespace ddpdoctor {

// For Gloo, both directions of each pair that shares a mesh and an address family, once for each node and address. For
// NCCL, from each node to every address of every other. Past limits::fully_tested nodes, a few partners for each.
std::vector<Path> paths_of(const Roster& roster, const AddressPlan& plan, Backend backend = Backend::gloo);
bool is_sampled(const Roster& roster, const AddressPlan& plan);
bool leads_home(const Roster& roster, const Path& path);

// Whether a path between nodes that leaves by that interface should have left by the card that has its address.
bool is_misrouted(const Roster& roster, const Path& path, const std::string& leaves_by);
// Whether the library would make its connections, if only by luck.
bool job_can_connect(const Survey& survey);
// Whether Gloo would only time out on a path that works slowly, and so show a fault that the job doesn't have.
bool is_too_slow(const Survey& survey);

using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;

// The rounds that it takes for all pairs of so many to meet, with nobody in two pairs of one round.
std::size_t round_count(std::size_t count);
// One of those rounds. Where the count is odd, one sits out.
Pairs round_of_pairs(std::size_t count, std::size_t round);
// The same, for a survey that may be cut short. With many nodes, neighbours meet first, since they share racks.
std::size_t survey_rounds(std::size_t count);
Pairs survey_round(std::size_t count, std::size_t round);

// How far round a ring of so many each one's partners are, from 0 up. Past limits::fully_tested it is a few: the
// neighbours, and some far away.
std::vector<std::size_t> partner_distances(std::size_t count);

}  // namespace ddpdoctor
