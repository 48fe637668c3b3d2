// Takes out of a log what terminals, editors and forums put in.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ddpdoctor {

// Drops escape codes, also one that spans two pieces, and makes no-break spaces plain.
class EscapeStripper {
 public:
  void append(std::string_view piece, std::string& text);

 private:
  enum class State : std::uint8_t { text, escape, parameters, title };
  State state_ = State::text;
};

// With plain quotes and dashes, single spaces, none at the ends, and no control characters.
std::string plain_line(std::string_view line);

}  // namespace ddpdoctor
