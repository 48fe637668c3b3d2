#include "cli/group_command.h"

#include <unistd.h>

#include <fmt/format.h>

#include "report/terminal/sections.h"
#include "system/printing.h"
#include "system/process/child.h"

namespace ddpdoctor {

void GroupCommand::show_progress(const RunFacts& facts, Presenter& presenter) {
  if (!facts.training.empty()) presenter.progress().going_on(training_progress(facts));
}

void GroupCommand::show(const Report& report, const std::string& own_node, Presenter& presenter) {
  print(presenter.report_fd(), terminal_report(report, own_node, presenter.style(presenter.report_fd())));
}

ExitCode run_as_member(GroupCommand& command, const Environment& environment) {
  Presenter presenter(command, environment);
  const auto options = command.options(environment, deadline_to_join(command.arguments()));
  run_session(options, presenter.observer(options.host, options.launch), [&](const Lead& lead) { command.lead(lead); });
  for (const pid_t pid : reap_children(1s)) {
    print(STDERR_FILENO, fmt::format("ddpdoctor: helper process {} is stuck in the kernel and can't be ended\n", pid),
          Printout::progress);
  }
  return presenter.exit_code();
}

}  // namespace ddpdoctor
