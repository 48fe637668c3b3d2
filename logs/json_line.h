#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "system/text/text.h"

namespace ddpdoctor {

struct JsonLine {
  std::string text;  // it can have several lines
  std::string time;
  std::string host;
};

// What shows an error in a record, whatever its text.
Strings json_line_keys();

// A record of Docker's, Fluentd's, journald's or a cloud's log, or torchrun's error.json.
std::optional<JsonLine> parse_json_line(std::string_view line);

}  // namespace ddpdoctor
