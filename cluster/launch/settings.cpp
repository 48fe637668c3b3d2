#include "cluster/launch/settings.h"

#include <utility>

#include <climits>
#include <fmt/format.h>

#include "cluster/launch/python_text.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

bool is_flag(const Settings::Text& text) { return text.name.starts_with("--"); }

std::optional<std::string> misspelt_twin(const std::string& wanted, const Environment& environment) {
  const std::map<std::string, Strings> synonyms{{"MASTER_ADDR", {"MASTER_ADDRESS", "MASTER_IP", "MASTER_HOST"}}};
  for (const auto& [name, value] : environment) {
    if (value.empty() || contains(reported_variables(), name)) continue;
    const bool synonym = synonyms.contains(wanted) && contains(synonyms.at(wanted), name);
    // Only a value of the right shape counts, so that no unrelated variable's value gets into a report.
    const bool fits = wanted == "MASTER_ADDR" ? is_host(value) : parse_integer(value).has_value();
    if (fits && (synonym || closest_spelling(name, reported_variables()) == wanted)) return name;
  }
  return std::nullopt;
}

}  // namespace

Settings::Text Settings::find(const std::string& flag, const std::string& variable_name) const {
  Text text = has_flag(flag) ? Text{flags_.at(flag), flag} : Text{variable(variable_name), variable_name};
  if (text.value.size() > limits::setting_length) {
    throw UsageError(fmt::format("{} is longer than {} bytes", text.name, limits::setting_length));
  }
  return text;
}

bool Settings::is_given(const Text& text) const {
  return !text.value.empty() || is_flag(text) || (text.name.starts_with("PET_") && environment_.contains(text.name));
}

Settings::Text Settings::require(const std::string& flag, const std::string& variable_name) {
  auto text = find(flag, variable_name);
  if (!text.value.empty() || is_flag(text)) return text;
  LaunchProblem problem{.flaw = Flaw::unset, .setting = variable_name};
  if (const auto twin = misspelt_twin(variable_name, environment_)) {
    problem.detail = *twin;
    problem.used_instead = text.value = variable(*twin);
  }
  launch_.problems.push_back(std::move(problem));
  return text;
}

void Settings::reject(const Text& text, const std::string& why, std::optional<std::string> used_instead) {
  if (is_flag(text)) throw UsageError(fmt::format("{} {}: {}", text.name, shown(text.value), why));
  launch_.problems.push_back({Flaw::bad_value, text.name, text.value, why, std::move(used_instead)});
}

std::optional<int> Settings::number(const Text& text, int least, int most, std::string_view what) {
  if (!is_given(text)) return std::nullopt;
  const auto read = [&](std::string_view digits) -> std::optional<int> {
    const auto value = python_int(digits);
    if (!value || *value < least || *value > most) return std::nullopt;
    return static_cast<int>(*value);
  };
  if (const auto value = read(text.value)) {
    if (python_strip(text.value) != text.value)
      launch_.problems.push_back({.flaw = Flaw::harmless_strays, .setting = text.name, .value = text.value});
    return value;
  }
  const auto meant = read(without_strays(text.value));
  reject(text, fmt::format("expected {}", what), meant ? std::optional(std::to_string(*meant)) : std::nullopt);
  return meant;
}

std::optional<int> Settings::index(const Text& text) { return number(text, INT_MIN, INT_MAX, "a whole number"); }

std::optional<int> Settings::count(const Text& text) {
  const auto value = number(text, 1, INT_MAX, "a count of 1 or more");
  if (value && std::cmp_greater(*value, limits::members)) {
    throw UsageError(fmt::format("{} is {}, but a group holds at most {} doctors", text.name, *value, limits::members));
  }
  return value;
}

std::optional<Port> Settings::port(const Text& text) {
  const auto value = number(text, 1, UINT16_MAX, "a port number from 1 to 65535");
  return value ? std::optional(static_cast<Port>(*value)) : std::nullopt;
}

std::string Settings::host(const Text& text) {
  if (is_host(text.value) || (text.value.empty() && !is_flag(text))) return text.value;
  if (is_flag(text)) reject(text, "expected a host name or address");
  // Besides strays, people add a scheme, brackets or a port.
  auto bare = without_strays(text.value);
  if (const auto scheme_end = bare.find("://"); scheme_end != std::string::npos) bare.erase(0, scheme_end + 3);
  auto meant = parse_host_port(bare).host;
  launch_.problems.push_back({Flaw::stray_characters, text.name, text.value, "expected a host name or address alone",
                              meant.empty() ? std::nullopt : std::optional(meant)});
  return meant;
}

}  // namespace ddpdoctor
