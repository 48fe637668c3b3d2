// How a test tells a double what to be: a variable of words such as "gpus=2 peer=hang".
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace ddpdoctor {

inline std::string knob(const char* variable, const std::string& name, const std::string& otherwise = "") {
  const char* text = std::getenv(variable);
  std::istringstream words(text != nullptr ? text : "");
  for (std::string word; words >> word;) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return otherwise;
}

// "link@3=6000" is for GPU 3 alone, and wins over "link=25000".
inline std::string knob_of(int gpu, const char* variable, const std::string& name, const std::string& otherwise = "") {
  return knob(variable, name + "@" + std::to_string(gpu), knob(variable, name, otherwise));
}

inline std::vector<std::string> entries_of(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream text(list);
  for (std::string entry; std::getline(text, entry, ',');) entries.push_back(entry);
  return entries;
}

// As the CUDA driver spells it.
inline std::string bus_id_of(int gpu) {
  return knob_of(gpu, "GPU_DOUBLE", "bus", "0000:" + std::to_string(10 + gpu) + ":00.0");
}

inline std::string variable(const char* name, const std::string& otherwise = "") {
  const char* text = std::getenv(name);
  return text != nullptr ? text : otherwise;
}

}  // namespace ddpdoctor
