// The NCCL double's reductions. They share nothing with the product's, and round as NCCL's do.
#pragma once

#include <nccl.h>

#include <string>
#include <vector>

namespace ddpdoctor {

std::size_t width_of(ncclDataType_t type);

// `shares` has each rank's elements.
std::string reduction_of(const std::vector<std::string>& shares, ncclDataType_t type, ncclRedOp_t op);

}  // namespace ddpdoctor
