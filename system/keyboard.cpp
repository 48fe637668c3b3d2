#include "system/keyboard.h"

#include <poll.h>

#include <array>

namespace ddpdoctor {

EnterKey::EnterKey(EventLoop& loop, Callback on_enter) : on_enter_(std::move(on_enter)), timer_(loop) {
  // Not at once, so that a short run leaves what was typed ahead to the shell.
  timer_.start(1s, [this] { look(); });
}

bool EnterKey::is_available() { return ::tcgetpgrp(STDIN_FILENO) == ::getpgrp(); }

// Polled, because an event loop would make the terminal non-blocking for the shell too.
void EnterKey::look() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (is_available() && ::poll(&input, 1, 0) > 0) {
    std::array<char, 256> line{};
    if (::read(STDIN_FILENO, line.data(), line.size()) > 0) on_enter_();
    return;
  }
  timer_.start(100ms, [this] { look(); });
}

}  // namespace ddpdoctor
