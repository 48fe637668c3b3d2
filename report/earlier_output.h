#pragma once

#include <string_view>

namespace ddpdoctor {

// Whether a file that starts like this was written by any release's flag of this name, such as "json" or "good-hosts".
bool is_earlier_output(std::string_view flag, std::string_view start);

}  // namespace ddpdoctor
