#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ddpdoctor {

struct JsonLine {
  std::string text;  // it can have several lines
  std::string time;
  std::string host;
};

// A record of Docker's, Fluentd's, journald's or a cloud's log, or torchrun's error.json.
std::optional<JsonLine> parse_json_line(std::string_view line);

}  // namespace ddpdoctor
