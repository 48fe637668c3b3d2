#include "system/process/owned_processes.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "system/files.h"
#include "system/process/process_stat.h"

namespace ddpdoctor {

OwnedProcesses::OwnedProcesses() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

// Only children are killed, whose pids can't be reused before they are reaped. Their own children then become ours.
OwnedProcesses::~OwnedProcesses() {
  const auto self = std::to_string(::getpid());
  for (const auto deadline = Clock::now() + 5s; Clock::now() < deadline; std::this_thread::sleep_for(2ms)) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (reaped < 0) return;
    for (const auto& pid : list_folder("/proc")) {
      const auto stat = all_digits(pid) ? process_stat(pid) : Strings{};
      if (stat.size() > 1 && stat[1] == self) ::kill(std::stoi(pid), SIGKILL);
    }
  }
}

void OwnedProcesses::start(const Strings& command, const Changes& variables) {
  const pid_t pid = ::fork();
  if (pid < 0) last_ = Exit{"could not be started: " + error_text(errno)};
  if (pid > 0) running_.insert(pid);
  if (pid != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(number, SIG_DFL);
  change_process_environment(variables);
  const int error = become_detached(command);
  write_all(STDERR_FILENO, fmt::format("{}: {}\n", command.front(), error_text(error)));
  ::_exit(127);
}

std::optional<Exit> OwnedProcesses::outcome() {
  const auto has_failed = [this] { return last_ && last_->status != 0; };
  int status = 0;
  for (pid_t pid = 0; !has_failed() && (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (running_.erase(pid) > 0) last_ = exit_of(status);
  }
  return has_failed() || running_.empty() ? last_ : std::nullopt;
}

}  // namespace ddpdoctor
