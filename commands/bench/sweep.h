#pragma once

#include "cli/group_command.h"

namespace ddpdoctor {

// Measures the group's agreed sweep into `facts.bench`, which keeps what there is if a rank or a member fails.
void run_sweep(const Lead& lead);

// `flags` are by their long names. Both throw UsageError.
Sweep read_sweep(const Strings& collectives, const JobFlags& flags);

// Refuses what can't work on a group of this size, or where the size is not known yet, on any group.
void require_runnable(const Sweep& sweep, std::optional<int> ranks);

// Refuses those of nccl-tests' variables that would change what it measures or judges. Throws UsageError.
void refuse_nccl_tests_variables(const Environment& environment);
// From NCCL_TESTS_SPLIT_MASK, or else NCCL_TESTS_SPLIT.
Split read_split(const Environment& environment);

// "8", "1.5M", "2GiB": powers of 1024, as in nccl-tests.
std::optional<Bytes> parse_size(std::string_view text);

}  // namespace ddpdoctor
