#pragma once

#include "diagnosis/logs/log_facts.h"
#include "diagnosis/rules.h"

namespace ddpdoctor {

// The launcher's own files and programs.
Findings launcher_file_findings(const ClusterFacts& facts);
// The interpreter, PyTorch, packages and other jobs' ranks.
Findings environment_findings(const ClusterFacts& facts);
// The script, and the paths among its arguments.
Findings job_path_findings(const ClusterFacts& facts);
StageSummary environment_stage(const ClusterFacts& facts);

// Why the job is not rehearsed; its detail is empty where it is.
StageSummary obstacle_to_rehearsal(const ClusterFacts& facts, const Findings& findings);
// What the fixes of the errors change on that node.
Changes changes_to_rehearse(const Findings& findings, const std::string& node);
Findings rehearsal_findings(const ClusterFacts& facts);
// Adds to each fix that it was rehearsed, if it was and that passed.
void note_rehearsed_fixes(const ClusterFacts& facts, Findings& findings);
// Puts the cause that the logs show, if they show one, in the place of `rehearsal-failed`.
void name_cause_of_rehearsal(const ClusterFacts& facts, LogFacts logs, Findings& findings);
StageSummary rehearsal_stage(const ClusterFacts& facts, const Findings& findings);
// "torchrun ran an allreduce on 4 ranks over Gloo".
std::string rehearsal_proof(const ClusterFacts& facts);

// Says how a change gets to the ranks under the launcher in use.
void word_for_launcher(const ClusterFacts& facts, Findings& findings);

}  // namespace ddpdoctor
