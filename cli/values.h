// Reading the values of flags, which are by their long names.
#pragma once

#include "cluster/launch/settings.h"
#include "system/units.h"

namespace ddpdoctor {

// Throws UsageError.
[[noreturn]] void refuse(std::string_view flag, std::string_view value, std::string_view why);

// A flag's value, or `otherwise` without it. Throws UsageError.
int read_count(const JobFlags& flags, const std::string& flag, int least, int most, int otherwise);

// Throws UsageError.
Duration parse_seconds(const std::string& flag, const std::string& text, Duration least = 1s);
// Finite and not negative, with nothing around it.
std::optional<double> parse_decimal(std::string_view text);

}  // namespace ddpdoctor
