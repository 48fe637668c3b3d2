#pragma once

#include <stdexcept>

namespace ddpdoctor {

// The program's own command line or input can't be used. The message is one line that names the cause.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace ddpdoctor
