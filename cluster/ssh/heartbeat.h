// A remote doctor's end of its starter's heartbeats. A connection that is cut gives no end of input for hours.
#pragma once

#include "facts/launch/absence.h"
#include "system/event_loop.h"

namespace ddpdoctor {

class SshHeartbeat {
 public:
  static constexpr char heartbeat = '.';  // any other byte is like Ctrl-C
  static constexpr Duration interval = 250ms;

  // `on_end` gets `interrupted`, or `lost_ssh` at the end of the input or after `silence`.
  SshHeartbeat(EventLoop& loop, int fd, Duration silence, std::function<void(Leaving)> on_end);

 private:
  void listen();
  void count_silence();

  Duration silence_;
  Duration silent_for_{};
  std::function<void(Leaving)> on_end_;
  Watch input_;
  Timer beat_;
};

}  // namespace ddpdoctor
