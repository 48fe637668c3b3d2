#pragma once

#include <map>
#include <optional>
#include <string>

namespace ddpdoctor {

using Environment = std::map<std::string, std::string>;

// New values for variables; one with no value is unset.
using Changes = std::map<std::string, std::optional<std::string>>;

Environment process_environment();
void change_process_environment(const Changes& changes);

// Empty where the variable is unset.
inline std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

}  // namespace ddpdoctor
