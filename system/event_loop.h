// One thread waits on every socket, timer and signal. Asio does the work, and stays out of this header.
//
// A callback never runs inside the call that registered it, nor after its Timer or Watch is destroyed. It may
// destroy its own Timer or Watch.
#pragma once

#include <functional>
#include <memory>

#include "system/fd.h"
#include "system/units.h"

namespace ddpdoctor {

using Callback = std::function<void()>;

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Runs callbacks until `done` holds or the deadline passes, and returns `done()`. Never call it from a callback.
  bool run_until(const std::function<bool()>& done, Instant deadline);
  bool run_until(const std::function<bool()>& done, Duration limit) { return run_until(done, Clock::now() + limit); }

  // Called for each SIGINT and SIGTERM, and for SIGHUP unless it is being ignored.
  void on_termination_signal(Callback callback);

 private:
  friend class Timer;
  friend class Watch;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Replaces whatever was pending.
  void start(Duration delay, Callback callback);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Owns a descriptor and reports, once for each request, when it is ready.
class Watch {
 public:
  Watch(EventLoop& loop, Fd fd);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  int fd() const;
  void when_readable(Callback callback);
  void when_writable(Callback callback);
  // Runs the callback on the loop's next turn.
  void soon(Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ddpdoctor
