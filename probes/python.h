#pragma once

#include <string>
#include <string_view>

#include "system/child.h"
#include "system/containers.h"

namespace ddpdoctor {

// In a child: becomes the interpreter, running `script`. It returns only an errno value. The working folder is not
// searched for modules, as a torch/ or a copy.py there is not what the script means.
inline int become_python(const std::string& python, std::string_view script, const Strings& arguments = {}) {
  Strings command{python, "-c", "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))",
                  std::string(script)};
  append(command, arguments);
  return become(command);
}

}  // namespace ddpdoctor
