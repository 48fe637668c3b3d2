// A training run in the terminal.
#pragma once

#include "facts/run.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// What computed where, the loss curve, the oracle's figures and the ranks' times. Without `verbose`, only a few ranks.
void write_training(Page& page, const RunFacts& facts, const TrainRun& run, bool verbose);

// How far the latest run is, in one line.
std::string training_progress(const RunFacts& facts);

}  // namespace ddpdoctor
