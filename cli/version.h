#pragma once

#include <string>

namespace ddpdoctor {

// The release on the first line, and then what is built in. It loads no library.
std::string version_text();

}  // namespace ddpdoctor
