#include "diagnosis/logs/log_facts.h"

#include "facts/limits.h"
#include "system/environment.h"

namespace ddpdoctor {

bool Sighting::is_failure() const {
  if (role() == Role::exit) return value("status") != "0";
  return role() == Role::exception || role() == Role::forced_exit ||
         (role() < Role::exit && role() != Role::passing && role() != Role::warning);
}

std::string Sighting::value(const std::string& name) const { return value_of(values, name); }

std::optional<int> Sighting::number(const std::string& name) const { return rank_from(value(name)); }

std::optional<int> rank_from(std::string_view digits) {
  const auto number = parse_integer(digits);
  return number && *number >= 0 && *number <= limits::job_ranks ? std::optional(static_cast<int>(*number))
                                                                : std::nullopt;
}

}  // namespace ddpdoctor
