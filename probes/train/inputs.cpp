#include "probes/train/inputs.h"

#include <fmt/format.h>

#include "probes/torch/python.h"
#include "system/process/child.h"
#include "system/process/child_task.h"
#include "workloads/dataset.h"

namespace ddpdoctor {

DataView inspect_data(const std::string& folder, Instant deadline) {
  const auto read = run_in_child<DataView>(deadline, [&](const auto& report) {
    try {
      report(read_dataset(folder).view);
    } catch (const DataError& error) {
      report({.error = error.what()});
    } catch (const std::bad_alloc&) {
      report({.error = shown(folder) + " doesn't fit in memory"});
    }
  });
  if (read.trouble.empty()) return read.value;
  return {.error = fmt::format("{} could not be read: {}", shown(folder), read.trouble), .timed_out = read.timed_out};
}

bool has_cuda_pytorch(const std::string& python, Instant deadline) {
  constexpr std::string_view script = R"(
import importlib.util, os, re
folder = os.path.dirname(importlib.util.find_spec("torch").origin)
if re.search(r"(?m)^cuda\b.*= *['\"]\d", open(folder + "/version.py").read()): print("has CUDA")
)";
  return output_of(python_command({python}, script), deadline).ends_with("has CUDA\n");
}

}  // namespace ddpdoctor
