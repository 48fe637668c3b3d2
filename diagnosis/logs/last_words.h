// No table knows every failure, but a job that failed tends to say so last.
#pragma once

#include <optional>
#include <string_view>

namespace ddpdoctor {

// Where a line begins to speak of a failure. A count of none, a metric, a setting and a warning don't.
std::optional<std::size_t> start_of_failure_words(std::string_view line);

}  // namespace ddpdoctor
