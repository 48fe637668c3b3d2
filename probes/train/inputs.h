// What a doctor looks at for training before it joins the group. Each waits at most until the deadline.
#pragma once

#include <string>

#include "facts/train/training.h"
#include "system/units.h"

namespace ddpdoctor {

// Reads all of it, so that no fault in a file waits for the training to find it.
DataView inspect_data(const std::string& folder, Instant deadline);

// Whether the interpreter has a PyTorch that was built with CUDA. It is not imported.
bool has_cuda_pytorch(const std::string& python, Instant deadline);

}  // namespace ddpdoctor
