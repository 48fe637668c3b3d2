#include "probes/process/py_spy.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include <fmt/format.h>

#include "facts/limits.h"
#include "probes/host/installation.h"
#include "probes/process/identity.h"
#include "probes/process/proc.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/json.h"
#include "system/process/child.h"

namespace ddpdoctor {
namespace {

// As `py-spy dump --json` has them.
struct SpiedLocal {
  std::string name;
  std::optional<std::string> repr;
  DDPDOCTOR_FIELDS(name, repr)
};

struct SpiedFrame {
  std::string name;
  std::string filename;
  int line = 0;
  std::optional<std::vector<SpiedLocal>> locals;
  DDPDOCTOR_FIELDS(name, filename, line, locals)
};

struct SpiedThread {
  std::optional<std::string> thread_name;
  std::vector<SpiedFrame> frames;
  DDPDOCTOR_FIELDS(thread_name, frames)
};

CodePlace bounded_place(std::string_view file, std::int64_t line, std::string_view function) {
  return {.file = std::string(file.substr(0, 300)),
          .line = static_cast<int>(std::clamp<std::int64_t>(line, 0, 1 << 30)),
          .function = std::string(function.substr(0, 100))};
}

// The middle of a deep stack is wrappers, and its far end has the training loop.
Stack shortened(Stack stack) {
  constexpr std::ptrdiff_t each_end = 32;
  if (std::ssize(stack) > 2 * each_end) stack.erase(stack.begin() + each_end, stack.end() - each_end);
  return stack;
}

// "function (file:line)".
std::optional<CodePlace> sampled_frame(std::string_view text) {
  const auto [open, colon] = std::pair(text.find(" ("), text.rfind(':'));
  if (!text.ends_with(')') || colon == std::string_view::npos || open > colon) return std::nullopt;
  const auto line = parse_integer(text.substr(colon + 1, text.size() - colon - 2));
  if (!line) return std::nullopt;
  return bounded_place(text.substr(open + 2, colon - open - 2), *line, text.substr(0, open));
}

// Nothing else is taken from the variables, which can hold secrets.
std::optional<int> partner_in(const SpiedFrame& frame) {
  for (const auto& [name, repr] : frame.locals.value_or(std::vector<SpiedLocal>{})) {
    const auto rank = parse_integer(repr.value_or(""));
    if (name == (frame.name == "recv" ? "src" : "dst") && rank >= 0 && rank < limits::job_ranks)
      return static_cast<int>(*rank);
  }
  return std::nullopt;
}

}  // namespace

std::optional<PySpy> find_py_spy(int pid) {
  const auto own = process_environment();
  if (const auto packaged = own_py_spy()) return PySpy{*packaged};

  // A venv's interpreter is a link, so it goes by the name with which it was started.
  const auto interpreter =
      std::filesystem::path(proc_link(std::to_string(pid), "cwd")) / split(proc_file(pid, "cmdline"), '\0').front();
  Strings folders = split(value_of(parse_environment(proc_file(pid, "environ")), "PATH"), ':');
  if (std::error_code absent; std::filesystem::is_regular_file(interpreter, absent))
    folders.insert(folders.begin(), interpreter.parent_path());
  const auto theirs = py_spy_in(folders);
  struct stat owner{};
  if (::stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0) return std::nullopt;
  const bool is_own_job = owner.st_uid == ::geteuid() || std::to_string(owner.st_uid) == value_of(own, "SUDO_UID");
  if (theirs && is_own_job) return PySpy{*theirs};
  if (const auto ours = py_spy_in(split(value_of(own, "PATH"), ':'))) return PySpy{*ours};
  return theirs ? std::optional(PySpy{*theirs, std::pair(owner.st_uid, owner.st_gid)}) : std::nullopt;
}

SpyRun::SpyRun(const PySpy& spy, int pid, Wanted wanted, Duration length)
    : output_(::memfd_create("py-spy", MFD_CLOEXEC)) {
  constexpr int samples_fd = 3;
  auto command =
      wanted != Wanted::samples
          ? words(wanted == Wanted::stack ? "dump --json" : "dump --json --locals")
          : words(fmt::format("record --idle --threads --rate {} --duration {} --format raw --output /dev/fd/{}",
                              stack_samples_a_second, std::max(length / 1s, 1L), samples_fd));
  command.insert(command.begin(), spy.program);
  append(command, {"--nonblocking", "--full-filenames", "--pid", std::to_string(pid)});
  pid_ = ::fork();
  if (pid_ != 0) return;
  // This also takes the place of the pipe to the doctor.
  ::dup2(output_.get(), samples_fd);
  if (wanted != Wanted::samples) {
    for (const int standard : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(samples_fd, standard);
  }
  if (spy.user) {
    ::clearenv();
    if (::setgroups(0, nullptr) != 0 || ::setgid(spy.user->second) != 0 || ::setuid(spy.user->first) != 0) ::_exit(1);
  }
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::_exit(become(command));
}

SpyRun::~SpyRun() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
}

std::string SpyRun::output(Instant deadline) {
  while (pid_ > 0 && Clock::now() < deadline) {
    if (::waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = -1;
    if (pid_ > 0) std::this_thread::sleep_for(2ms);
  }
  return pid_ > 0 ? "" : read_file(fmt::format("/proc/self/fd/{}", output_.get()), 32 << 20).value_or("");
}

SpiedStack SpyRun::stack(Instant deadline) {
  const auto text = output(deadline);
  const auto threads = parse_json<std::vector<SpiedThread>>(text);
  if (!threads || threads->empty())
    return {.is_denied = lower_case(text).find("permission denied") != std::string::npos};
  const auto* main = first_where(*threads, [](const SpiedThread& each) { return each.thread_name == "MainThread"; });
  // Python lists the newest thread first.
  const auto& frames = (main != nullptr ? *main : threads->back()).frames;
  SpiedStack spied{.partner = frames.empty() ? std::nullopt : partner_in(frames.front())};
  for (const auto& frame : frames) spied.stack.push_back(bounded_place(frame.filename, frame.line, frame.name));
  spied.stack = shortened(std::move(spied.stack));
  return spied;
}

std::vector<std::pair<Stack, int>> SpyRun::samples(Instant deadline) {
  std::vector<std::pair<Stack, int>> all;
  // "thread (12): MainThread;outermost;...;innermost 37"
  for (const auto& line : split(output(deadline), '\n')) {
    const auto space = line.rfind(' ');
    const auto count = parse_integer(line.substr(space + 1));
    const auto parts = split(line.substr(0, space), ';');
    if (!count || *count < 1 || *count > 1 << 20 || !parts.front().ends_with(": MainThread")) continue;
    Stack stack;
    for (const auto& part : parts) {
      if (auto frame = sampled_frame(part)) stack.push_back(std::move(*frame));
    }
    std::ranges::reverse(stack);
    all.emplace_back(std::move(stack), static_cast<int>(*count));
  }
  return all;
}

}  // namespace ddpdoctor
