#pragma once

// A smoke test in the terminal, and its list of good hosts.

#include "diagnosis/judge.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// The load that was there, the counters that rose, and how the nodes differ. With `verbose`, each node's figures too.
void write_surroundings(Page& page, const RunFacts& facts, bool verbose);
void write_fitness(Page& page, const Fitness& fitness);

// One a line, as --hostfile, Open MPI and srun --nodefile read them.
std::string good_hosts_file(const Fitness& fitness);

// A peer's name must not become another line of a file, or an option of what reads it.
bool is_a_host(const std::string& name);

}  // namespace ddpdoctor
