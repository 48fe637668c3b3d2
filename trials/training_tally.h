#pragma once

#include <vector>

#include "facts/train/train_run.h"

namespace ddpdoctor {

// Boils the ranks' records down to the facts of a run, and keeps in full the first that shows a fault.
class TrainingTally {
 public:
  TrainingTally(TrainRun& run, int planned_steps)
      : run_(run), planned_steps_(planned_steps), computes_(run.paces.size()) {}

  // Whether a rank answered all that was asked, in the shape that the other ranks must have too.
  bool is_whole(const RankRound& answer, const Round& round, bool is_audited) const;

  // `ranks` has each rank's whole answer, in order.
  void add(const Round& round, const std::vector<RankRound>& ranks);
  // Fills in what needs all steps.
  void close();

 private:
  void add_step(const std::vector<RankRound>& ranks, std::size_t index);
  void add_times(const std::vector<RankRound>& ranks, std::size_t index);
  void add_audit(const std::vector<RankRound>& ranks);

  TrainRun& run_;
  int planned_steps_;
  std::vector<std::vector<Sketch>> sent_before_;  // by bucket and rank
  std::vector<std::vector<Latency>> computes_;    // by rank; a sample of the steps
  double loss_sum_ = 0;                           // since the curve's last point
  int losses_ = 0;
};

}  // namespace ddpdoctor
