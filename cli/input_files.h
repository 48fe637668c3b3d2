#pragma once

#include <memory>

#include "system/process/watchdog.h"

namespace ddpdoctor {

// Ends the process with a message unless it is fed within each `timeout`: a read from a dead mount has no deadline.
std::unique_ptr<Watchdog> watch_file_system(Duration timeout, std::string_view contents);

}  // namespace ddpdoctor
