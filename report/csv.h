#pragma once

#include "facts/run.h"

namespace ddpdoctor {

// One line for each row and placement. It holds no text from users or peers.
std::string csv_report(const RunFacts& facts);

}  // namespace ddpdoctor
