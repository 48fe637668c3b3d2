#include <fcntl.h>

#include <csignal>

#include "cli/commands.h"
#include "cli/openmp_variables.h"
#include "cluster/remote.h"
#include "system/files.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

// If the caller closed one of them, the first socket would take its number and get the report.
void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

ExitCode run(int count, char** words) noexcept {
  try {
    const Strings line(words + std::min(count, 1), words + count);
    if (line.size() == 1 && line.front() == remote_flag) return remote_member();
    const auto arguments = parse_arguments(line);
    if (arguments.command == "explain") return explain_command(arguments, process_environment());
    if (arguments.command == "report") return report_command(arguments, process_environment());
    if (arguments.hosts || arguments.host_file) return ssh_start(arguments, line, process_environment());
    if (arguments.answer.empty()) return group_command(arguments, process_environment());
    write_all(STDOUT_FILENO, arguments.answer);
    return ExitCode::passed;
  } catch (const UsageError& error) {
    write_all(STDERR_FILENO, "ddpdoctor: " + printable(error.what()) + "\n");
    return ExitCode::unusable;
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, "ddpdoctor: the check could not go on: " + printable(error.what()) + "\n");
    return ExitCode::incomplete;
  }
}

}  // namespace
}  // namespace ddpdoctor

int main(int argc, char** argv) {
  ddpdoctor::reveal_openmp_variables();
  ddpdoctor::fill_standard_descriptors();
  std::signal(SIGPIPE, SIG_IGN);  // a reader that has gone must not take this node out of the group
  std::signal(SIGCHLD, SIG_DFL);  // if the caller ignored it, children would leave no exit status
  return static_cast<int>(ddpdoctor::run(argc, argv));
}
