#pragma once

#include <utility>

#include "system/child.h"
#include "system/codec.h"

namespace ddpdoctor {

// Computes one value in a child process. `done` gets nothing if the child crashes or outlasts `limit`, and may
// destroy the errand.
template <class T>
class Errand {
 public:
  using Done = std::function<void(std::optional<T>)>;

  Errand(EventLoop& loop, Duration limit, const std::function<T()>& work, Done done)
      : done_(std::move(done)), deadline_(loop) {
    child_ = std::make_unique<Child>(
        loop, [&](const ParentPipe& pipe) { pipe.send(encode(work())); },
        Child::Handlers{[this](const std::string& body) { finish(decode<T>(body)); },
                        [this](const Exit& /*how*/) { finish(std::nullopt); }});
    deadline_.start(limit, [this] { finish(std::nullopt); });
  }

 private:
  void finish(std::optional<T> value) {
    child_.reset();
    deadline_.cancel();
    std::exchange(done_, nullptr)(std::move(value));
  }

  Done done_;
  Timer deadline_;
  std::unique_ptr<Child> child_;
};

}  // namespace ddpdoctor
