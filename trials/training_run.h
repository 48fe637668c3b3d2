#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

struct TrainingObserver {
  // Once the facts have the new run, with no steps yet.
  Callback on_start;
  // After each round, and about once a second.
  Callback on_news;
};

// Adds a run with this engine to `facts.training`, which keeps what there is if a rank or a member fails. Near
// `deadline` it takes no more steps.
void run_training(Inquiry& inquiry, RunFacts& facts, Engine engine, const TrainingObserver& observer,
                  Instant deadline = Instant::max());

}  // namespace ddpdoctor
