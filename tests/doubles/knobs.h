// How a test tells a double what to be: a variable of words such as "gpus=2 peer=hang".
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>

namespace ddpdoctor {

inline std::string knob(const char* variable, const std::string& name, const std::string& otherwise = "") {
  const char* text = std::getenv(variable);
  std::istringstream words(text != nullptr ? text : "");
  for (std::string word; words >> word;) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return otherwise;
}

inline std::string variable(const char* name, const std::string& otherwise = "") {
  const char* text = std::getenv(name);
  return text != nullptr ? text : otherwise;
}

}  // namespace ddpdoctor
