
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "cli/arguments.h"
#include "facts/limits.h"
#include "system/usage_error.h"

namespace ddpdoctor {

void refuse(std::string_view flag, std::string_view value, std::string_view why) {
  throw UsageError(fmt::format("{} {}: {}", flag, shown(value), why));
}

int read_count(const JobFlags& flags, const std::string& flag, int least, int most, int otherwise) {
  if (!flags.contains(flag)) return otherwise;
  const auto number = parse_integer(flags.at(flag));
  if (!number || *number < least || *number > most)
    refuse(flag, flags.at(flag), fmt::format("expected a whole number from {} to {}", least, most));
  return static_cast<int>(*number);
}

Duration parse_seconds(const std::string& flag, const std::string& text, Duration least) {
  const double value = parse_decimal(text).value_or(0);
  if (value < seconds(least) || value > seconds(limits::longest_wait))
    refuse(flag, text,
           fmt::format("expected seconds, from {:g} to {:g}", seconds(least), seconds(limits::longest_wait)));
  return std::chrono::round<Duration>(std::chrono::duration<double>(value));
}

std::optional<double> parse_decimal(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && std::isfinite(value) && value >= 0 ? std::optional(value)
                                                                                         : std::nullopt;
}

}  // namespace ddpdoctor
