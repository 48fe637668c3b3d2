#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <thread>

#include <fmt/format.h>

#include "commands/run/helper.h"
#include "commands/run/run.h"
#include "system/codec.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/files.h"
#include "system/network/socket.h"
#include "system/printing.h"
#include "system/process/lineage.h"
#include "system/process/own_signals.h"

namespace ddpdoctor {
namespace {

constexpr Duration time_for_last_word = 12s;
constexpr Duration time_to_end = 15s;  // between SIGTERM and SIGKILL

LaunchPlan plan_launch(const Arguments& arguments) {
  const Fd answer(::memfd_create("plan", MFD_CLOEXEC));
  Helper checker;
  checker.start("ddp-check", Helper::Life::with_keeper, {STDIN_FILENO, STDERR_FILENO, answer.get()}, [&] {
    const auto plan = check_before_launch(arguments);
    await_printing(2s);
    write_all(answer.get(), encode(plan));
  });
  // With real NCCL among them, several steps can each take a timeout.
  const auto deadline = Clock::now() + (6 * arguments.timeout) + 10s;
  for (int status = 0; checker.is_running() && Clock::now() < deadline; std::this_thread::sleep_for(2ms))
    checker.note(::waitpid(checker.pid(), &status, WNOHANG | WUNTRACED), status);
  checker.kill();
  if (auto plan = decode<LaunchPlan>(read_file(fmt::format("/proc/self/fd/{}", answer.get()), 64 << 20).value_or(""))) {
    return *plan;
  }
  say("the check did not finish, so the job is launched without it");
  return {};
}

// The flight recorder and RAS, unless the user has decided on them. Neither can end a job: NCCL goes on without a port
// that it can't have, and PyTorch without a dump that it can't write. Returns the prefix of the dumps.
std::string add_own_variables(LaunchPlan& plan) {
  const auto environment = process_environment();
  const auto lacks = [&](std::string_view names) {
    return std::ranges::none_of(words(names), [&](const std::string& name) { return environment.contains(name); });
  };
  // Later releases warn of the old names.
  const bool is_old = plan.has_old_pytorch;
  if (lacks("TORCH_FR_BUFFER_SIZE TORCH_NCCL_TRACE_BUFFER_SIZE"))
    plan.variables[is_old ? "TORCH_NCCL_TRACE_BUFFER_SIZE" : "TORCH_FR_BUFFER_SIZE"] = "2000";
  if (const auto free = listen_tcp(IpAddress::loopback(), 0).fd; free && lacks("NCCL_RAS_ADDR"))
    plan.variables["NCCL_RAS_ADDR"] = local_endpoint(free.get()).text();
  if (!lacks("TORCH_FR_DUMP_TEMP_FILE TORCH_NCCL_DEBUG_INFO_TEMP_FILE")) return "";
  const auto folder = value_of(environment, "TMPDIR");
  auto prefix =
      fmt::format("{}/ddpdoctor-{}-rank_", folder.starts_with('/') ? folder : "/tmp", random_id().substr(0, 12));
  plan.variables[is_old ? "TORCH_NCCL_DEBUG_INFO_TEMP_FILE" : "TORCH_FR_DUMP_TEMP_FILE"] = prefix;
  return prefix;
}

bool is_one_file(int a, int b) {
  struct stat first{};
  struct stat second{};
  return ::fstat(a, &first) == 0 && ::fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

SharedState& new_shared_state() {
  // NOLINTNEXTLINE(misc-const-correctness): the state is made in it
  void* memory = ::mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) SharedState{};
}

class Keeper {
 public:
  Keeper(const RunOptions& options, LaunchPlan plan)
      : options_(options), plan_(std::move(plan)), dump_prefix_(add_own_variables(plan_)), shared_(new_shared_state()) {
    // Streams that lead to one place share a pipe, which keeps their order.
    pipes_.emplace_back(STDOUT_FILENO);
    if (!is_one_file(STDOUT_FILENO, STDERR_FILENO)) pipes_.emplace_back(STDERR_FILENO);
    std::array<int, 2> ends{-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) == 0) end_ = {Fd(ends[0]), Fd(ends[1])};
  }

  [[noreturn]] void run() {
    take_signals();
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // to stay the ancestor of ranks whose launcher has gone
    launch();
    while (!status_) turn(1s);
    if (stopped_at_) end_what_is_left();
    drain();
    shared_.wait_status = *status_;
    end_.second = Fd();
    for (last_word_by_ = Clock::now() + time_for_last_word; is_watcher_due() && Clock::now() < last_word_by_;)
      turn(100ms);
    watcher_.kill();
    leave();
  }

 private:
  void take_signals() {
    sigset_t taken{};
    ::sigfillset(&taken);
    // The first four stop and continue it with the job, as the shell expects. The rest are its own faults.
    for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV, SIGBUS, SIGILL, SIGFPE})
      ::sigdelset(&taken, number);
    ::sigprocmask(SIG_BLOCK, &taken, &callers_mask_);
    signals_ = Fd(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  void launch() {
    const auto keeper = ::getpid();
    job_ = ::fork();
    if (job_ < 0) throw std::system_error(errno, std::generic_category(), "the job could not be started");
    if (job_ > 0) return void(std::ranges::for_each(pipes_, &OutputPipe::close_write_end));
    // What kills the keeper was meant for the job.
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != keeper) ::raise(SIGKILL);
    ::dup2(pipes_.front().write_end(), STDOUT_FILENO);
    ::dup2(pipes_.back().write_end(), STDERR_FILENO);
    change_process_environment(plan_.variables);
    give_back_signals();
    ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
    auto command = changed_command(options_.arguments.script, plan_);
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
    ::execvp(arguments.front(), arguments.data());
    const int error = errno;
    say(fmt::format("can't run {}: {}", shown(command.front()), error_text(error)));
    shared_.was_launched = false;
    ::_exit(static_cast<int>(ExitCode::not_launched));
  }

  bool is_watcher_due() const {
    constexpr int most_starts = 100;
    return shared_.was_launched && !watcher_.has_finished() &&
           (watcher_.is_running() || watcher_.starts() < most_starts);
  }

  void start_helpers() {
    for (std::size_t i = 0; i < pipes_.size(); ++i) {
      auto& pipe = pipes_[i];
      auto& helper = relays_.at(i);
      if (helper.has_finished()) pipe.close_read_end();
      if (helper.is_running() || pipe.read_end() < 0) continue;
      shared_.output.at(i).is_busy = false;
      helper.start("ddp-relay", Helper::Life::its_own, {pipe.read_end(), pipe.target()},
                   [&] { relay(pipe, shared_.output.at(i), shared_.witness); });
    }
    // One that fails at once must not be started in a tight loop.
    if (watcher_.is_running() || !is_watcher_due() || (!status_ && since(watcher_started_) < 2s)) return;
    watcher_started_ = Clock::now();
    watcher_.start("ddp-watch", Helper::Life::with_keeper, {STDOUT_FILENO, STDERR_FILENO, end_.first.get()}, [&] {
      watch_job(options_, {plan_, shared_, {::getppid(), lender_.address()}, dump_prefix_}, std::move(end_.first));
    });
  }

  void turn(Duration limit) {
    start_helpers();
    std::array wanted{pollfd{signals_.get(), POLLIN}, pollfd{lender_.fd(), POLLIN}};
    ::poll(wanted.data(), wanted.size(), static_cast<int>(limit.count()));
    if (wanted[1].revents != 0) lender_.serve(watcher_.pid());
    for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) == sizeof signal;) pass_on(signal);
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (pid == job_ && !WIFSTOPPED(status)) status_ = status;
      for (auto* helper : {&watcher_, &relays_.front(), &relays_.back()}) helper->note(pid, status);
    }
    if (shared_.is_to_stop && !status_) stop_job();
  }

  void pass_on(const signalfd_siginfo& signal) {
    const auto number = static_cast<int>(signal.ssi_signo);
    if (number == SIGCHLD || std::cmp_equal(signal.ssi_pid, job_) || std::cmp_equal(signal.ssi_pid, ::getpid())) return;
    if (is_one_of(number, {SIGINT, SIGTERM, SIGHUP, SIGQUIT})) {
      shared_.was_asked_to_end = true;
      last_word_by_ = std::min(last_word_by_, Clock::now() + 1s);
      is_hurried_ = status_.has_value();
    }
    if (status_) return;
    // The job has been told of a new size already, but before its own terminal had it.
    if (number == SIGWINCH && std::ranges::count_if(pipes_, &OutputPipe::copy_window_size) > 0)
      return void(::kill(job_, number));
    std::this_thread::sleep_for(50ms);  // a scheduler signals a step's processes one by one
    const auto* witness = first_where(relays_, [](const Helper& each) { return each.is_running(); });
    const bool has_it =
        witness != nullptr ? shared_.witness.has_seen(number, witness->pid()) : signal.ssi_code == SI_KERNEL;
    if (!has_it || ::getpgid(job_) != ::getpgrp()) ::kill(job_, number);
  }

  std::vector<pid_t> job_processes() const {
    auto own = descendants_of(watcher_.pid());
    append(own, {watcher_.pid(), relays_.front().pid(), relays_.back().pid()});
    return those(descendants_of(::getpid()), [&](pid_t pid) { return !contains(own, pid); });
  }

  // Its launcher gets the chance to end the ranks in its own way.
  void stop_job() {
    if (stopped_at_) return since(*stopped_at_) > time_to_end ? end_what_is_left() : void();
    stopped_at_ = Clock::now();
    ::kill(job_, SIGTERM);
    for (const auto pid : job_processes()) ::kill(pid, SIGCONT);
  }

  void end_what_is_left() const {
    for (const auto pid : job_processes()) ::kill(pid, SIGKILL);
  }

  // Whatever the job has left running may write on, and the relays with it.
  void drain() {
    const auto start = Clock::now();
    for (std::size_t i = 0; i < pipes_.size(); ++i) {
      const auto& tap = shared_.output.at(i);
      // A terminal holds more than it tells.
      const auto enough = tap.passed + pipes_[i].unread() + tap.ring.size();
      const auto has_more = [&] { return since(start) < 100ms || tap.is_busy || pipes_[i].unread() > 0; };
      while (pipes_[i].read_end() >= 0 && !relays_.at(i).has_finished() && has_more() && tap.passed < enough &&
             !is_hurried_ && since(start) < 1h)
        turn(5ms);
    }
  }

  [[noreturn]] void leave() const {
    if (stopped_at_) ::_exit(static_cast<int>(ExitCode::stopped));
    const int status = status_.value_or(0);
    if (WIFSIGNALED(status)) {
      forbid_core_dumps();
      std::signal(WTERMSIG(status), SIG_DFL);
      sigset_t own{};
      ::sigaddset(&own, WTERMSIG(status));
      ::sigprocmask(SIG_UNBLOCK, &own, nullptr);
      ::raise(WTERMSIG(status));
    }
    // A container's first process can't be ended by its own signal.
    ::_exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
  }

  const RunOptions& options_;
  LaunchPlan plan_;
  std::string dump_prefix_;
  SharedState& shared_;
  std::vector<OutputPipe> pipes_;
  std::array<Helper, 2> relays_;
  Helper watcher_;
  Instant watcher_started_;
  MemoryLender lender_;
  std::pair<Fd, Fd> end_;  // closing the second tells the watcher
  sigset_t callers_mask_{};
  Fd signals_;
  pid_t job_ = -1;
  std::optional<int> status_;
  std::optional<Instant> stopped_at_;
  Instant last_word_by_ = Instant::max();
  bool is_hurried_ = false;
};

}  // namespace

void say(const std::string& line) { write_all(STDERR_FILENO, fmt::format("ddpdoctor: {}\n", printable(line)), 5s); }

void keep_job(const RunOptions& options) {
  auto plan = plan_launch(options.arguments);
  if (!plan.launches) ::_exit(static_cast<int>(ExitCode::not_launched));
  Keeper(options, std::move(plan)).run();
}

}  // namespace ddpdoctor
