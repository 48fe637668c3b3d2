#pragma once

// What `smoke` was asked to do.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "system/containers.h"
#include "system/fields.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(SmokeStage, check, links, compute, collective, train)

struct ModelSpeed {
  std::string model;  // of a CPU or a GPU
  double flops = 0;
  DDPDOCTOR_FIELDS(model, flops)
};

// What is usual in a run, and so what a later one can be held to.
struct Figures {
  std::map<std::string, Rate> links;  // by network
  std::vector<ModelSpeed> compute;
  std::string group;  // the nodes, ranks and back end of the collective
  std::optional<Rate> bus_bandwidth;
  DDPDOCTOR_FIELDS(links, compute, group, bus_bandwidth)
};

struct Smoke {
  std::vector<SmokeStage> stages = all_values<SmokeStage>();
  Duration budget = 60s;
  std::optional<Figures> baseline;
  DDPDOCTOR_FIELDS(stages, budget, baseline)

  bool has(SmokeStage stage) const { return contains(stages, stage); }
};

// What every member must agree on, as the command and then as flags.
Strings settings_of(const Smoke& smoke);

}  // namespace ddpdoctor
