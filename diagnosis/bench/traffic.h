// What the libraries' algorithms can get out of a network.
#pragma once

#include <vector>

#include "facts/ranks/collective.h"
#include "facts/torch/support.h"

namespace ddpdoctor {

// The bus bandwidth to expect, as a multiple of the rate between two nodes, where each node has one full-duplex link
// to a switch. `nodes` gives each rank's node, numbered from 0. Zero where no data crosses a link.
double expected_share(const Operation& operation, Algorithm algorithm, const std::vector<std::size_t>& nodes,
                      Backend backend = Backend::gloo);

}  // namespace ddpdoctor
