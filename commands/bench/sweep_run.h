#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

struct SweepObserver {
  // Once the facts have all but the rows.
  Callback on_start;
  // With each new row, and with none about once a second.
  std::function<void(const std::optional<Row>&)> on_news;
};

// Measures the group's agreed sweep into `facts.bench`, which keeps what there is if a rank or a member fails.
void run_sweep(Inquiry& inquiry, RunFacts& facts, const SweepObserver& observer);

}  // namespace ddpdoctor
