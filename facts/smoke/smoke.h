#pragma once

// What `smoke` was asked to do.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "facts/limits.h"
#include "facts/ranks/collective.h"
#include "system/containers.h"
#include "system/fields.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(SmokeStage, check, links, compute, collective, train)

struct ModelSpeed {
  std::string model;  // of a CPU or a GPU
  double flops = 0;
  DataType precision = DataType::float32;
  DDPDOCTOR_FIELDS(model, flops, precision)
};

// "8 x H100", or with no model, an amount of memory or of CPUs.
struct Stock {
  std::string model;
  double amount = 0;
  DDPDOCTOR_FIELDS(model, amount)
  auto operator<=>(const Stock&) const = default;
};
// What a node has, by the name of each thing.
using Inventory = std::map<std::string, Stock>;
constexpr std::size_t most_inventories = 8;
constexpr std::size_t most_kinds_of_paths = 100;

// What is usual in a run, and so what a later one can be held to.
struct Figures {
  std::map<std::string, Rate> links;  // by network
  std::vector<ModelSpeed> compute;
  std::string group;  // the nodes, ranks and back end of the collective
  std::optional<Rate> bus_bandwidth;
  std::vector<Inventory> inventories;     // one for each kind of node, the commonest first
  std::map<std::string, Rate> gpu_paths;  // by kind
  DDPDOCTOR_FIELDS(links, compute, group, bus_bandwidth, inventories, gpu_paths)
};

// The shortfalls from which a rate is a warning, and an error.
struct Bars {
  double warning = 0.1;
  double error = 0.3;
};

struct Smoke {
  std::vector<SmokeStage> stages = all_values<SmokeStage>();
  Duration budget = 60s;
  std::optional<Figures> baseline;
  bool was_baseline_busy = false;
  bool is_in_baseline = false;  // this node was fit in it
  std::optional<double> tolerance;
  std::optional<Rate> least_link;
  std::optional<Rate> least_bus_bandwidth;
  Duration soak{};
  int group_size = limits::ranks;
  DDPDOCTOR_FIELDS(stages, budget, baseline, was_baseline_busy, is_in_baseline, tolerance, least_link,
                   least_bus_bandwidth, soak, group_size)

  Bars bars() const { return tolerance ? Bars{*tolerance, *tolerance} : Bars{}; }
  bool has(SmokeStage stage) const { return contains(stages, stage); }
};

// What every member must agree on, as the command and then as flags.
Strings settings_of(const Smoke& smoke);

}  // namespace ddpdoctor
