#pragma once

#include <string>
#include <string_view>

#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {

// The command that runs `script`, from an interpreter and its flags. The working folder is not searched for modules, as
// a torch/ or a copy.py there is not what the script means.
inline Strings python_command(Strings command, std::string_view script, const Strings& arguments = {}) {
  append(command,
         {"-c", "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))", std::string(script)});
  append(command, arguments);
  return command;
}

}  // namespace ddpdoctor
