#include "cluster/ssh/heartbeat.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace ddpdoctor {

SshHeartbeat::SshHeartbeat(EventLoop& loop, int fd, Duration silence, std::function<void(Leaving)> on_end)
    : silence_(silence), on_end_(std::move(on_end)), input_(loop, Fd(::fcntl(fd, F_DUPFD_CLOEXEC, 0))), beat_(loop) {
  ::fcntl(input_.fd(), F_SETFL, O_NONBLOCK);
  listen();
  count_silence();
}

void SshHeartbeat::listen() {
  input_.when_readable([this] {
    std::array<char, 1024> bytes{};
    ssize_t count = 0;
    while ((count = ::read(input_.fd(), bytes.data(), bytes.size())) > 0) {
      silent_for_ = {};
      if (std::count(bytes.begin(), bytes.begin() + count, heartbeat) < count) return on_end_(Leaving::interrupted);
    }
    count < 0 && errno == EAGAIN ? listen() : on_end_(Leaving::lost_ssh);
  });
}

// Beats are counted rather than the clock read, so that a doctor that was itself stopped doesn't blame its starter.
void SshHeartbeat::count_silence() {
  beat_.start(interval, [this] {
    silent_for_ += interval;
    silent_for_ > silence_ ? on_end_(Leaving::lost_ssh) : count_silence();
  });
}

}  // namespace ddpdoctor
