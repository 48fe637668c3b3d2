#include "probes/process/process_probe.h"
#include "system/process/child.h"

namespace ddpdoctor {
namespace {

// "    function (file:line)".
std::optional<CodePlace> frame_in(std::string_view line) {
  const auto open = line.find(" (");
  const auto colon = line.rfind(':');
  if (!line.starts_with("    ") || !line.ends_with(')') || colon == std::string_view::npos || open > colon)
    return std::nullopt;
  const auto number = parse_integer(line.substr(colon + 1, line.size() - colon - 2));
  if (!number) return std::nullopt;
  return CodePlace{std::string(line.substr(open + 2, colon - open - 2).substr(0, 300)), static_cast<int>(*number),
                   std::string(trim(line.substr(0, open)).substr(0, 100))};
}

}  // namespace

bool has_py_spy(Instant deadline) { return output_of({"py-spy", "--version"}, deadline).starts_with("py-spy"); }

void read_stack(JobProcess& process, Instant deadline) {
  constexpr std::size_t deepest = 48;
  const auto pid = std::to_string(process.pid);
  const auto dump = output_of({"py-spy", "dump", "--nonblocking", "--full-filenames", "--pid", pid}, deadline);
  // Before the version comes the whole command line, which must not be shown.
  const auto start = dump.rfind("\nPython v");
  if (start == std::string::npos) {
    process.is_stack_denied = lower_case(dump).find("permission denied") != std::string::npos;
    process.stack_error = process.is_stack_denied ? "py-spy is not allowed to read it" : "py-spy could not read it";
    return;
  }
  const auto main = dump.find("\"MainThread\"", start);
  for (const auto& line : split(std::string_view(dump).substr(main == std::string::npos ? start : main), '\n')) {
    if (const auto frame = frame_in(line)) {
      if (process.stack.size() < deepest) process.stack.push_back(*frame);
    } else if (!process.stack.empty()) {
      break;
    }
  }
}

}  // namespace ddpdoctor
