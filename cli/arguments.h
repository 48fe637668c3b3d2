#pragma once

#include "cluster/settings.h"
#include "system/units.h"

namespace ddpdoctor {

struct Arguments {
  std::string answer;  // if not empty, print this help or version text and do nothing else

  JobFlags job_flags;
  Strings ignored;  // torchrun's other flags, and the script
  Duration timeout = 30s;
  Duration idle{};
  std::optional<std::string> token;
  std::optional<std::string> json_file;
  std::optional<std::string> env_file;
  bool strict = false;
  bool verbose = false;
  bool no_colour = false;
};

// `words` lacks the program's name. Throws UsageError.
Arguments parse_arguments(Strings words);

}  // namespace ddpdoctor
