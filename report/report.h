// All that a report holds, whether it is of a run that has just ended or was read from a file.
#pragma once

#include "diagnosis/logs/explanation.h"

namespace ddpdoctor {

struct Report {
  std::string command;
  std::string version = DDPDOCTOR_VERSION;
  Diagnosis diagnosis;
  std::vector<GroupRecord> groups;  // the largest first; several in a merged report, none for logs or a comparison
  std::optional<LogOverview> logs;

  // Those of the group that has the measurements, or null where no node was tested.
  const RunFacts* facts() const;
  // "4 nodes, 4 ranks, master 10.7.0.1:29500".
  std::string headline() const;
};

// The parts of a diagnosis that every format words alike.

constexpr std::string_view launch_lines_title =
    "The hosts, ports and ranks in these lines were tested. The lines were not run, and train.py stands for your "
    "script:";
constexpr std::string_view unknown_error_title = "The first error, whose cause these logs don't show";
constexpr std::string_view support_title = "What PyTorch supports, of 10 collectives and 10 types";

// "error[port-blocked] n[1-2]".
std::string title_of(const Finding& finding);
// "Fix", and whether it was tried.
std::string title_of(const Fix& fix);
// What else it could be, and how it shows in PyTorch.
Strings remarks_on(const Finding& finding);
// A fix's variables and flags, as each node's user would type them.
std::vector<LaunchLine> changes_of(const Fix& fix);

struct SharedLine {
  std::string line;
  Strings nodes;
};
// Each line once, in the order in which they first come.
std::vector<SharedLine> shared_lines(const std::vector<LaunchLine>& lines);
std::string as_sentence(std::string text);

}  // namespace ddpdoctor
