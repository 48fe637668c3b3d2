// One function for each parser. It takes any bytes, and throws, or trips a sanitizer, only on a bug.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace ddpdoctor {

// By the name of their folder in tests/fuzz/inputs.
const std::map<std::string, std::function<void(std::string_view)>>& fuzz_targets();

}  // namespace ddpdoctor
