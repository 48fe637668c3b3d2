// Text as Python's own conversions read it, since that is how PyTorch reads its settings.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ddpdoctor {

// str.strip()
std::string_view python_strip(std::string_view text);

// int(), for ASCII digits. A number beyond 64 bits gives the nearest that fits.
std::optional<std::int64_t> python_int(std::string_view text);

// float(), likewise.
std::optional<double> python_float(std::string_view text);

}  // namespace ddpdoctor
