#pragma once

#include <stdexcept>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "system/units.h"

namespace ddpdoctor {

constexpr Bytes largest_report = 256 << 20;

// The message says why, and leaves it to the caller to say which file.
struct UnusableReport : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A report's JSON, of a schema that this release reads. Throws UnusableReport.
nlohmann::ordered_json parse_report(std::string_view text);

}  // namespace ddpdoctor
