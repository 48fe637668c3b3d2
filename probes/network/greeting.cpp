#include "probes/network/greeting.h"

#include <fmt/format.h>

#include "system/crypto.h"
#include "system/text/text.h"

namespace ddpdoctor {

std::string_view doctor_version() { return DDPDOCTOR_VERSION "/6"; }

Greeting Greeting::fresh(const std::string& purpose, const std::string& id) {
  return {std::string(doctor_version()), purpose, id, random_id()};
}

std::optional<Greeting> Greeting::parse(std::string_view bytes) {
  if (bytes.size() != size || !bytes.starts_with(marker)) return std::nullopt;
  const auto parts = words(bytes.substr(marker.size()));
  if (parts.size() != 4 || !is_random_id(parts[2]) || !is_random_id(parts[3])) return std::nullopt;
  return Greeting{parts[0], parts[1], parts[2], parts[3]};
}

std::string Greeting::bytes() const {
  return fmt::format("{:<{}}\n", fmt::format("{}{} {} {} {}", marker, version, purpose, id, nonce), size - 1);
}

}  // namespace ddpdoctor
