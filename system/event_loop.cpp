#include "system/event_loop.h"

#include <csignal>

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>

namespace ddpdoctor {
namespace {

template <class Owner>
auto while_alive(const std::shared_ptr<Owner>& owner, Callback callback) {
  return [weak = std::weak_ptr(owner), callback = std::move(callback)](const auto&... /*error*/) {
    if (!weak.expired()) callback();
  };
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> never_idle{context.get_executor()};
  asio::signal_set signals{context};
  Callback on_signal;

  void await_signal() {
    signals.async_wait([this](const asio::error_code& error, int /*number*/) {
      if (error) return;
      on_signal();
      await_signal();
    });
  }
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

bool EventLoop::run_until(const std::function<bool()>& done, Instant deadline) {
  // `done` may depend on the time, so it is asked again even when nothing happens.
  constexpr auto longest_sleep = 20ms;
  while (!done()) {
    const auto now = Clock::now();
    if (now >= deadline) return false;
    state_->context.run_one_until(std::min(deadline, now + longest_sleep));
  }
  return true;
}

void EventLoop::on_termination_signal(Callback callback) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction current{};
    sigaction(number, nullptr, &current);
    if (number != SIGHUP || current.sa_handler != SIG_IGN) state_->signals.add(number);  // nohup keeps its meaning
  }
  state_->on_signal = std::move(callback);
  state_->await_signal();
}

struct Timer::State {
  asio::steady_timer timer;
  std::shared_ptr<bool> pending;  // Asio can't withdraw a wait that has already expired; dropping this does
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(State{asio::steady_timer(loop.state_->context)})) {}
Timer::~Timer() = default;

void Timer::start(Duration delay, Callback callback) {
  state_->pending = std::make_shared<bool>();
  state_->timer.expires_after(delay);
  state_->timer.async_wait(while_alive(state_->pending, std::move(callback)));
}

void Timer::cancel() { state_->pending.reset(); }

struct Watch::State {
  asio::posix::stream_descriptor descriptor;
};

Watch::Watch(EventLoop& loop, Fd fd)
    : state_(std::make_shared<State>(State{asio::posix::stream_descriptor(loop.state_->context, fd.release())})) {}
Watch::~Watch() = default;

int Watch::fd() const { return state_->descriptor.native_handle(); }

void Watch::when_readable(Callback callback) {
  state_->descriptor.async_wait(asio::posix::descriptor_base::wait_read, while_alive(state_, std::move(callback)));
}

void Watch::when_writable(Callback callback) {
  state_->descriptor.async_wait(asio::posix::descriptor_base::wait_write, while_alive(state_, std::move(callback)));
}

void Watch::soon(Callback callback) {
  asio::post(state_->descriptor.get_executor(), while_alive(state_, std::move(callback)));
}

}  // namespace ddpdoctor
