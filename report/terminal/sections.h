// The parts of the terminal's report, each from the source file of its topic.
#pragma once

#include <vector>

#include "diagnosis/bench/speed.h"
#include "diagnosis/judge.h"
#include "diagnosis/logs/explanation.h"
#include "diagnosis/torch/support_matrix.h"
#include "facts/run.h"
#include "report/terminal/page.h"
#include "report/terminal/terminal.h"

namespace ddpdoctor {

// Each member's interfaces, devices, libraries and variables, for -v.
void write_members(Page& page, const RunFacts& facts);

// A line for each back end and kind of tensor, and one for each gap. Nodes are named where they differ.
void write_support(Page& page, const std::vector<SupportRow>& rows);
// What works in one row, and then each gap.
Strings support_lines(const SupportRow& row);

// Link speed, point-to-point rate and bus bandwidth side by side, and what follows from them.
void write_speed(Page& page, const Speed& speed);

// What computed where, the loss curve, the oracle's figures and the ranks' times. Without `verbose`, only a few ranks.
void write_training(Page& page, const RunFacts& facts, const TrainRun& run, bool verbose);

// How far the latest run is, in one line.
std::string training_progress(const RunFacts& facts);

// The load that was there, the counters that rose, and how the nodes differ. With `verbose`, each node's figures too.
void write_surroundings(Page& page, const RunFacts& facts, bool verbose);
void write_fitness(Page& page, const Fitness& fitness);

// One a line, as --hostfile, Open MPI and srun --nodefile read them.
std::string good_hosts_file(const Fitness& fitness);
// A line for each: "n3 ddpdoctor slow-node: n3 receives at 25%".
std::string bad_hosts_file(const Diagnosis& diagnosis);

// A peer's name must not become another line of a file, or an option of what reads it.
bool is_a_host(const std::string& name);

// Each job's ranks, and their stacks in groups.
void write_processes(Page& page, const RunFacts& facts, bool verbose);

void write_unknown_error(Page& page, const LogOverview& logs);
void write_nccl_hosts(Page& page, const std::vector<LoggedHost>& hosts, bool verbose);

// What the catalogue and the table of log lines say about a code.
std::string code_help(Code code, const TerminalStyle& style);

}  // namespace ddpdoctor
