#include "system/process_stat.h"

#include <fmt/format.h>

#include "system/files.h"

namespace ddpdoctor {

Strings process_stat(std::string_view pid) {
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // They follow the name in brackets, which can itself hold spaces and brackets.
  return words(stat.substr(stat.rfind(')') + 1));
}

}  // namespace ddpdoctor
