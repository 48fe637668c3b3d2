#pragma once

#include "diagnosis/bench/speed.h"
#include "diagnosis/finding.h"
#include "diagnosis/logs/log_facts.h"
#include "diagnosis/torch/support_matrix.h"
#include "facts/run.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Verdict, pass, warn, fail, incomplete)
DDPDOCTOR_ENUM(Status, pass, warn, fail, skipped)

struct StageResult {
  Stage name{};
  Status status = Status::skipped;
  std::string detail;     // what was seen, or why it was skipped
  bool is_needed = true;  // whether skipping it leaves the verdict incomplete
  DDPDOCTOR_FIELDS(name, status, detail)
};

struct LaunchLine {
  std::string node;
  std::string line;
  DDPDOCTOR_FIELDS(node, line)
};

// The nodes of a smoke test, by the names that their launcher knows.
struct Fitness {
  Strings good;
  Strings bad;
  Strings undetermined;
  std::map<std::string, std::string> reasons;  // of the nodes that a finding names
  std::string headline;                        // "5 of 6 nodes are fit; n3 receives at 25%"
  DDPDOCTOR_FIELDS(good, bad, undetermined, reasons, headline)
};

struct Diagnosis {
  Verdict verdict = Verdict::incomplete;
  std::string summary;
  std::vector<StageResult> stages;
  Findings findings;               // root causes first
  std::vector<LaunchLine> launch;  // one a member, with the hosts, ports and ranks that passed
  Strings notes;
  std::vector<SupportRow> support;
  std::optional<Speed> speed;  // where a sweep has rows
  std::optional<Fitness> fitness;
};

// What one group learnt.
struct GroupRecord {
  RunFacts facts;
  std::optional<Duration> time;  // of its end, since 1970
  DDPDOCTOR_FIELDS(time, facts)
};

// The facts must be consistent, or have only absentees. Without what was read from its logs, a rehearsal that failed
// has no cause.
Diagnosis judge(const RunFacts& facts, LogFacts rehearsal_logs = {});

// Sets the verdict and its summary from the findings. `gap` is why no error would be no proof; it is empty if there is
// none. A `not-tested` finding is such a gap too.
void conclude(Diagnosis& diagnosis, std::string gap, const std::string& summary_of_pass);

// What each stage's rules find, before those of one cause are joined.
Findings stage_findings(const RunFacts& facts);
// One line for each stage: what was seen, or why it was not tested.
std::vector<StageResult> stage_results(const RunFacts& facts, const Findings& findings);

// All that the rules find, root causes first.
Findings all_findings(const RunFacts& facts, LogFacts rehearsal_logs = {});
// Empty where the group has a sweep and can run it.
std::string why_no_sweep(const RunFacts& facts);

// Whether the group was asked to train, and this engine can.
bool can_train(RunFacts facts, Engine engine);

// What is worth saying while peers may still come: not that they haven't.
Findings interim_findings(const RunFacts& facts);

}  // namespace ddpdoctor
