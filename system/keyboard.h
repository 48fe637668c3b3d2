#pragma once

#include "system/event_loop.h"

namespace ddpdoctor {

// Notices Enter, if standard input is a terminal that this process has in the foreground. Input from a pipe or a
// file is left alone: it may be the rest of the caller's script.
class EnterKey {
 public:
  EnterKey(EventLoop& loop, Callback on_enter);

  static bool is_available();

 private:
  void look();

  Callback on_enter_;
  Timer timer_;
};

}  // namespace ddpdoctor
