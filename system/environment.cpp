#include "system/environment.h"

#include <unistd.h>

#include <cstdlib>

namespace ddpdoctor {

Environment process_environment() {
  Environment environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

void change_process_environment(const Changes& changes) {
  for (const auto& [name, value] : changes)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
}

}  // namespace ddpdoctor
