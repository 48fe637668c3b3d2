#pragma once

// The speed of one TCP connection. After the listener's greeting:
//
//   dialler:  signature of the greeting's nonce; pings of one byte, which are echoed; a byte that says go, and the
//             test's length in milliseconds; then data, until it is answered
//   listener: kilobytes that came after the warm-up, in how many microseconds, and whether it was starved of CPU
//
// Both block: call them in a child.

#include "facts/smoke/smoke_run.h"
#include "system/fd.h"

namespace ddpdoctor {

constexpr Duration longest_link_test = 2s;

// Serves one dialler at a time, until none has come for limits::longest_wait.
void serve_link_tests(const Fd& listener, const std::string& own_id, const std::string& token);

struct LinkTarget {
  Endpoint endpoint;
  std::string id;  // the doctor that must answer
  std::string token;
  Duration length{};
  Duration patience{};  // for silence
  bool counts_losses = true;
};

LinkResult test_link(const LinkTarget& target);

}  // namespace ddpdoctor
