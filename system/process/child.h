// Runs code that may hang or abort in a forked process. The parent must have no other threads.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "system/network/channel.h"
#include "system/text/text.h"

namespace ddpdoctor {

// The child's blocking end of the channel.
class ParentPipe {
 public:
  explicit ParentPipe(int fd) : fd_(fd) {}

  void send(std::string_view body) const;
  // Nothing once the parent has let go.
  std::optional<std::string> receive() const;
  // Whether receive() would return within `limit`.
  bool ready_within(Duration limit) const;

 private:
  int fd_;
};

struct Exit {
  std::string text;  // completes "it ..."
  std::optional<int> status;
  int signal = 0;
};

// From waitpid()'s status.
Exit exit_of(int status);

class Child {
 public:
  using Body = std::function<void(const ParentPipe&)>;
  struct Handlers {
    std::function<void(const std::string& body)> on_frame;
    std::function<void(const Exit&)> on_exit;
  };
  // A child is killed when it is dropped or its parent dies, unless it must tidy up: then it sees the pipe close.
  // One that does so slowly is waited for some seconds longer.
  enum class Ending : std::uint8_t { killed, tidies_up, tidies_up_slowly };

  // `opening` is as for a Channel.
  Child(EventLoop& loop, const Body& body, Handlers handlers, Ending ending = Ending::killed,
        const std::string& opening = "");
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void send(std::string_view body);
  void send_unframed(Channel::Frame bytes);
  pid_t pid() const { return pid_; }
  // Stopped, or stuck in the kernel: unlike a process that is waiting for a slow peer.
  bool is_suspended() const;
  // What it has written to standard output and error, up to a few megabytes.
  std::string output() const;

 private:
  void report_exit(int tries_left);

  pid_t pid_ = -1;
  Ending ending_;
  std::function<void(const Exit&)> on_exit_;
  Fd output_;
  Timer timer_;
  std::unique_ptr<Channel> channel_;
};

// In a child: what it has written so far.
std::string own_output();

// In a child: becomes another program, found through PATH, which keeps the pipe open. It returns only an errno value.
int become(const Strings& command);
// The same, without the pipe, and with no terminal to prompt on or to get Ctrl-C from.
int become_detached(const Strings& command);
// Like that, with the pipe as its standard input and output.
int become_filter(const Strings& command);

// Waits for dropped children to end, and returns those that even SIGKILL did not end within about `limit`.
std::vector<pid_t> reap_children(Duration limit);

// What a program writes to standard output and error by the deadline; nothing where it can't be run.
std::string output_of(const Strings& command, Instant deadline);

}  // namespace ddpdoctor
