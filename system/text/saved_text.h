#pragma once

// Text files that users name.

#include <string>
#include <string_view>

#include "system/units.h"

namespace ddpdoctor {

// As UTF-8 without a byte-order mark, whether it was saved so or as UTF-16. It may be a pipe. Throws UsageError, which
// names `flag`, where it can't be read by the deadline or is larger than `limit`.
std::string read_saved_text(std::string_view flag, const std::string& path, Bytes limit, Instant deadline);

// Without the line ends of other systems, and the spaces that come with a paste from a web page.
std::string with_plain_spacing(std::string text);

}  // namespace ddpdoctor
