#pragma once

#include "diagnosis/rules.h"
#include "facts/run.h"

namespace ddpdoctor {

// Adds what training showed, and what it says about a fault of the job's PyTorch.
void add_training_outcome(const RunFacts& facts, Findings& findings);
// Its part for gradients and weights that are wrong.
std::optional<Finding> replica_finding(const Roster& roster, const TrainRun& run);
// Why so many ranks can't train like this; empty where they can.
std::string why_unfit(const Training& training, int ranks);
// For a group whose members all have the same training flags.
Findings data_findings(const ClusterFacts& facts, bool may_be_everyone);

StageSummary training_stage(const RunFacts& facts, const Findings& findings);

// Those asked for. By default PyTorch, where every node has a GPU and a CUDA PyTorch, and otherwise the native one.
std::vector<Engine> engines_of(const RunFacts& facts);

// With the back end and the tensors that the job would have.
TrainRun unstarted_run(const RunFacts& facts, Engine engine);

// Empty where the engine can run, given what was found before training.
std::string why_no_training(const RunFacts& facts, const Findings& findings, Engine engine);

}  // namespace ddpdoctor
