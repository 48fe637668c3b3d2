// Which engines train, on what, and whether they can.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/finding.h"
#include "facts/run.h"

namespace ddpdoctor {

// Those asked for. By default PyTorch, where every node has a GPU and a PyTorch with CUDA, and otherwise the native
// one.
std::vector<Engine> engines_of(const RunFacts& facts);

// With the back end and the tensors that the job would have.
TrainRun unstarted_run(const RunFacts& facts, Engine engine);

// Empty where the engine can run, given what was found before training.
std::string why_no_training(const RunFacts& facts, const Findings& findings, Engine engine);

}  // namespace ddpdoctor
