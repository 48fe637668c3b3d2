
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

std::optional<Rate> read_rate(const JobFlags& flags, const std::string& flag) {
  if (!flags.contains(flag)) return std::nullopt;
  const auto& text = flags.at(flag);
  const auto bare = parse_decimal(text);
  if (bare && *bare <= 1e9) return Rate{*bare * 1e9};
  const auto digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit(trim(text.substr(digits)));
  if (unit.ends_with("/s") || unit.ends_with("ps")) unit.resize(unit.size() - 2);
  const auto number = parse_decimal(text.substr(0, digits));
  const auto power = std::string_view("kmgt").find(lower_case(unit.substr(0, 1)));
  const auto rest = unit.empty() ? "" : unit.substr(1);
  // People name links in bits, as in 100G.
  const bool is_in_bits = rest == "b" || lower_case(rest) == "bit" || (rest.empty() && flag == "--min-link");
  if (!number || *number > 1e9 || unit.empty() || power == std::string::npos || (!is_in_bits && rest != "B"))
    refuse(flag, text, "expected a number of GB/s, or a rate such as 9Gbit/s or 1.1GB/s");
  return Rate{*number * std::pow(1000.0, static_cast<double>(power + 1)) / (is_in_bits ? 8 : 1)};
}

std::optional<double> parse_decimal(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && std::isfinite(value) && value >= 0 ? std::optional(value)
                                                                                         : std::nullopt;
}

}  // namespace ddpdoctor
