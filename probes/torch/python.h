#pragma once

#include <string>
#include <string_view>

#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {

// The command that runs `script`. The working folder is not searched for modules, as a torch/ or a copy.py there is not
// what the script means.
inline Strings python_command(const std::string& python, std::string_view script, const Strings& arguments = {}) {
  Strings command{python, "-c", "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))",
                  std::string(script)};
  append(command, arguments);
  return command;
}

}  // namespace ddpdoctor
