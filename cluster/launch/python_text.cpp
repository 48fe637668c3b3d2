#include "cluster/launch/python_text.h"

#include <array>
#include <cstdlib>
#include <string>

#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

// With the wider spaces that copying from a web page brings.
constexpr auto python_spaces = std::to_array<std::string_view>(
    {" ", "\t", "\n", "\v", "\f", "\r", "\u00a0", "\u2002", "\u2003", "\u2009", "\u202f", "\u3000"});

// Nothing where an underscore is not between two digits.
std::optional<std::string> without_digit_separators(std::string_view text) {
  std::string bare;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_') {
      bare += text[i];
    } else if (i == 0 || !all_digits(text.substr(i - 1, 1)) || !all_digits(text.substr(i + 1, 1))) {
      return std::nullopt;
    }
  }
  return bare;
}

}  // namespace

std::string_view python_strip(std::string_view text) {
  while (const auto* space = first_where(python_spaces, [&](auto each) { return text.starts_with(each); }))
    text.remove_prefix(space->size());
  while (const auto* space = first_where(python_spaces, [&](auto each) { return text.ends_with(each); }))
    text.remove_suffix(space->size());
  return text;
}

std::optional<std::int64_t> python_int(std::string_view text) {
  text = python_strip(text);
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  const auto digits = without_digit_separators(text);
  if (!digits || !all_digits(*digits)) return std::nullopt;
  const auto size = parse_integer(*digits).value_or(INT64_MAX);
  return is_negative ? -size : size;
}

std::optional<double> python_float(std::string_view text) {
  const auto bare = without_digit_separators(python_strip(text));
  // strtod() also takes hexadecimal, and "nan(...)".
  if (!bare || bare->empty() || bare->find_first_of("xX(") != std::string::npos) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(bare->c_str(), &end);
  return *end == '\0' ? std::optional(value) : std::nullopt;
}

}  // namespace ddpdoctor
