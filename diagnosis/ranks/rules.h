#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

Findings collective_findings(const ClusterFacts& facts);
// Its message, and the first of NCCL's warnings that are not harmless.
std::string words_of(const RankFailure& failure);
std::string failure_text(const Roster& roster, const RankFailure& failure);
Findings rank_failure_findings(const Roster& roster, const std::vector<RankFailure>& failures, Backend backend);
// Where a library's own words name the cause.
std::optional<Finding> known_cause(const std::string& message);
std::optional<Finding> known_cause(const Roster& roster, const std::vector<RankFailure>& failures);
// Whether they name one that no other setting of NCCL's can get around, so that no retry is needed.
bool is_past_workarounds(const GroupRun& run);

StageSummary collective_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
