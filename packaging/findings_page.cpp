#include <fmt/format.h>

#include "packaging/manual.h"

namespace ddpdoctor {

std::string findings_page() {
  std::string page = R"(<!-- Written from diagnosis/catalogue.inc by `cmake --build build --target findings_page`. -->
# Findings

An `error` means that the job will fail, hang or compute wrong values, or in `smoke` that a node is unfit. A `warning` means that it will run, but slowly
or by luck. An `info` is worth knowing. One cause is one finding, and it names the nodes at fault rather than their
victims: the minority where nodes disagree, both ends for one pair's path, and none where the evidence can't tell.

`ddpdoctor explain CODE` prints a code's row, and what it looks like in a log.
)";
  const auto add_section = [&](std::string_view title, std::string_view introduction) {
    page += fmt::format("\n## {}\n\n{}{}| Code | Cause | Fix |\n|---|---|---|\n", title, introduction,
                        introduction.empty() ? "" : "\n\n");
  };
#define SECTION(title, introduction) add_section(title, introduction);
#define FINDING(name, id, cause, fix, symptom) page += "| `" id "` | " cause " | " fix " |\n";
#include "diagnosis/catalogue.inc"
#undef FINDING
#undef SECTION
  return page;
}

}  // namespace ddpdoctor
