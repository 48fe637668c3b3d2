// Work in a child process, in steps, which leaves behind what it had learnt before it crashed or hung.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "system/codec.h"
#include "system/process/child.h"
#include "system/text/phrases.h"

namespace ddpdoctor {

template <class T>
struct ChildResult {
  T value{};            // the last that was reported
  std::string trouble;  // empty where the work came to its end
  bool timed_out = false;
};

// `limit` is for each step. `done` comes once the child has gone, and with it its hold on any device, and may destroy
// the task.
template <class T>
class ChildTask {
 public:
  using Report = std::function<void(const T&)>;
  using Done = std::function<void(ChildResult<T>)>;

  ChildTask(EventLoop& loop, Duration limit, const std::function<void(const Report&)>& work, Done done)
      : limit_(limit), done_(std::move(done)), deadline_(loop) {
    const auto body = [&](const ParentPipe& pipe) {
      work([&](const T& value) { pipe.send(encode(value)); });
      pipe.send("");
    };
    child_ =
        std::make_unique<Child>(loop, body,
                                Child::Handlers{[this](const std::string& frame) { on_frame(frame); },
                                                [this](const Exit& how) { finish("its process " + how.text, false); }});
    watch();
  }

  // For work that gives one value. `done` gets `otherwise` if it crashes or outlasts `limit`.
  ChildTask(EventLoop& loop, Duration limit, const std::function<T()>& work, T otherwise, std::function<void(T)> done)
      : ChildTask(
            loop, limit, [&](const Report& report) { report(work()); },
            [otherwise = std::move(otherwise), done = std::move(done)](ChildResult<T> ended) {
              if (!ended.trouble.empty()) ended.value = otherwise;
              done(std::move(ended.value));
            }) {}

  void give_up() { finish("no answer within " + duration_text(limit_), true); }

 private:
  void watch() {
    deadline_.start(limit_, [this] { give_up(); });
  }

  void on_frame(const std::string& frame) {
    has_ended_ = frame.empty();
    if (auto value = decode<T>(frame)) last_ = std::move(*value);
    watch();
  }

  void finish(const std::string& trouble, bool timed_out) {
    child_.reset();
    deadline_.cancel();
    std::exchange(done_, nullptr)({std::move(last_), has_ended_ ? "" : trouble, timed_out && !has_ended_});
  }

  Duration limit_;
  Done done_;
  T last_{};
  bool has_ended_ = false;
  Timer deadline_;
  std::unique_ptr<Child> child_;
};

// Runs a task to its end on a loop of its own, for use before the program has one.
template <class T>
ChildResult<T> run_in_child(Instant deadline, const std::function<void(const typename ChildTask<T>::Report&)>& work) {
  EventLoop loop;
  const auto limit = std::max(std::chrono::ceil<Duration>(deadline - Clock::now()), Duration{});
  std::optional<ChildResult<T>> outcome;
  ChildTask<T> task(loop, limit, work, [&](ChildResult<T> ended) { outcome = std::move(ended); });
  if (!loop.run_until([&] { return outcome.has_value(); }, deadline)) task.give_up();
  return std::move(*outcome);
}

}  // namespace ddpdoctor
