#pragma once

#include <map>
#include <string>

namespace ddpdoctor {

using Environment = std::map<std::string, std::string>;

Environment process_environment();

// Empty where the variable is unset.
inline std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

}  // namespace ddpdoctor
