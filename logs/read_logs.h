#pragma once

#include <functional>

#include "diagnosis/logs/log_facts.h"

namespace ddpdoctor {

// Reads files, folders and "-". `on_progress` comes with each piece. Throws UsageError where one that was named can't
// be read, or none is a log.
LogFacts read_logs(const Strings& paths, Duration patience, const std::function<void()>& on_progress);

}  // namespace ddpdoctor
