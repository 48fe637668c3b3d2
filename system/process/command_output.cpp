#include "system/process/command_output.h"

#include "system/process/child.h"

namespace ddpdoctor {

std::string output_of(const Strings& command, Instant deadline) {
  EventLoop loop;
  bool has_ended = false;
  const Child child(loop, [&](const ParentPipe& /*parent*/) { become(command); },
                    {[](const std::string& /*frame*/) {}, [&](const Exit& /*how*/) { has_ended = true; }});
  loop.run_until([&] { return has_ended; }, deadline);
  return child.output();
}

}  // namespace ddpdoctor
