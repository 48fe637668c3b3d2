#include <unistd.h>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "system/printing.h"
#include "system/process/child.h"

namespace ddpdoctor {

ExitCode group_command(const Arguments& arguments, const Environment& environment) {
  Presenter presenter(arguments, environment);
  const auto options = options_from(arguments, environment);
  run_check(options, presenter.observer(options.host, options.launch));
  for (const pid_t pid : reap_children(1s)) {
    print(STDERR_FILENO, fmt::format("ddpdoctor: helper process {} is stuck in the kernel and can't be ended\n", pid),
          Printout::progress);
  }
  return presenter.exit_code();
}

}  // namespace ddpdoctor
