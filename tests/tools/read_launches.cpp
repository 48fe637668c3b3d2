// Runs the doctor's own parser and rules on many launches, as on a machine without a GPU. Each line of input is
// {"words": [...], "env": {...}, "cpus": N}, and each line of output says what the doctor made of it.
#include <iostream>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/options.h"
#include "diagnosis/launch/rules.h"
#include "diagnosis/rules.h"
#include "facts/launch/job.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

using nlohmann::json;

json number_or_null(std::optional<int> number) { return number ? json(*number) : json(); }

json reading_of(const Strings& words, const Environment& environment, int cpus) {
  const auto launch = launch_from(parse_arguments(commands(), words), environment, Host{.cpus = cpus});
  const ClusterFacts facts{.roster = {{.node = "n1", .launch = launch}}};
  Strings errors;
  Strings untested;
  for (const auto& rule : {setting_findings, backend_findings, roster_findings}) {
    for (const auto& finding : rule(facts)) {
      if (finding.severity == Severity::error) errors.push_back(finding.summary);
      if (finding.code == Code::not_tested) untested.push_back(finding.summary);
    }
  }
  if (const auto name = untested_backend(facts.roster); !name.empty()) untested.push_back(name);
  return {{"errors", errors},
          {"untested", untested},
          {"notes", launch.ignored},
          {"needs_gpu", demands_gpu(launch)},
          {"launcher", name_of(launch.launcher)},
          {"least_nodes", number_or_null(launch.least_count ? launch.least_count : launch.count.value)},
          {"nodes", number_or_null(launch.count.value)},
          {"ranks", launch.local_ranks},
          {"node_rank", number_or_null(launch.index.value)},
          {"host", launch.host.value},
          {"port", launch.port.value},
          {"file", launch.store_file},
          {"id", launch.rdzv_id.value},
          {"is_host", launch.is_host ? json(*launch.is_host) : json()},
          {"local_addr", launch.local_addr.value},
          {"backends", backends_named(launch)},
          {"backends_by_device", backends_by_device(launch)}};
}

json answer_to(const json& launch) {
  try {
    return reading_of(launch.at("words").get<Strings>(), launch.at("env").get<Environment>(), launch.at("cpus"));
  } catch (const UsageError& error) {
    return {{"errors", {error.what()}}};
  }
}

}  // namespace
}  // namespace ddpdoctor

int main() try {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << ddpdoctor::answer_to(nlohmann::json::parse(line)).dump() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
