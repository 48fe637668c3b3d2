// A sweep as nccl-tests prints it. Every line that is not a row starts with '#'.
#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// Gives the text piece by piece, as the facts grow.
class BenchTable {
 public:
  // The text for the rows that are new since the last call.
  std::string advance(const RunFacts& facts);
  // The rest, with the verdict.
  std::string finish(const RunFacts& facts, const Diagnosis& diagnosis);
  // "row 3 of 12: allreduce float sum, 1 MiB"; empty after the last.
  std::string progress(const RunFacts& facts) const;

 private:
  std::string close_table(const RunFacts& facts, std::size_t end);

  std::vector<Step> steps_;
  std::size_t printed_ = 0;
  std::optional<std::size_t> open_since_;  // the first row of the table that is open
};

// In GB/s, with at least two decimals and `digits` significant digits, and never an exponent.
std::string bandwidth_text(Rate rate, int digits = 3);

}  // namespace ddpdoctor
