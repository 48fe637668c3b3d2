#pragma once

#include "cluster/launch/settings.h"
#include "facts/smoke/smoke.h"
#include "facts/train/training.h"
#include "system/units.h"

namespace ddpdoctor {

// Each has a flag of its name.
DDPDOCTOR_ENUM(Format, json, html, markdown, junit, prometheus)

inline std::string flag_for(Format format) { return "--" + std::string(name_of(format)); }

struct Arguments {
  std::string command;
  std::string answer;  // if not empty, print this help or version text and do nothing else

  JobFlags job_flags;
  JobFlags other_flags;              // torchrun's that don't bear on who meets whom
  Strings script;                    // and its arguments
  Strings ignored;                   // torchrun's other flags, and the script
  std::optional<Sweep> sweep;        // with `bench`
  std::optional<Training> training;  // with `train`, --train or `smoke`
  std::optional<Smoke> smoke;
  std::optional<Duration> watch;  // with `ps`
  Strings inputs;                 // with `explain` or `report`
  bool compares = false;
  bool redacts = false;
  std::optional<int> ranks_a_process;
  std::optional<int> slots;  // from a host file
  std::optional<std::string> hosts;
  std::optional<std::string> host_file;
  bool copies = false;
  Duration timeout = 30s;
  Duration idle{};
  std::optional<std::string> token;
  std::map<Format, std::string> report_files;
  std::optional<std::string> env_file;
  std::optional<std::string> csv_file;
  std::optional<std::string> good_hosts_file;
  std::optional<std::string> baseline_file;
  bool strict = false;
  bool verbose = false;
  bool no_colour = false;
};

// `words` lacks the program's name. Throws UsageError.
Arguments parse_arguments(const Strings& words);

}  // namespace ddpdoctor
