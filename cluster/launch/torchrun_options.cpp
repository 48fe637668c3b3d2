
#include <algorithm>
#include <array>
#include <cctype>

#include <fmt/format.h>

#include "cluster/launch/python_text.h"
#include "cluster/launch/torchrun.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

struct OptionRule {
  std::string_view flag;
  bool (*accepts)(const std::string& value);
  std::string_view expected;
};

bool is_python_int(const std::string& value) { return python_int(value).has_value(); }
bool is_not_negative(const std::string& value) { return python_int(value).value_or(-1) >= 0; }

bool is_stream_choice(const std::string& value) {
  const auto is_streams = [](const std::string& text) { return contains(words("0 1 2 3"), text); };
  const auto is_for_a_rank = [&](const std::string& pair) {
    const auto parts = split(pair, ':');
    return parts.size() == 2 && parts[0].size() == 1 && all_digits(parts[0]) && is_streams(parts[1]);
  };
  const auto line = value.substr(0, value.size() - (value.ends_with('\n') ? 1 : 0));
  return is_streams(line) || std::ranges::all_of(split(line, ','), is_for_a_rank);
}

// What argparse checks.
constexpr auto conversion_rules = std::to_array<OptionRule>({
    {"--node-rank", is_python_int, "a whole number"},
    {"--master-port", is_python_int, "a port number from 1 to 65535"},
    {"--max-restarts", is_python_int, "a whole number"},
    {"--shutdown-timeout", is_python_int, "whole seconds"},
    {"--monitor-interval", [](const std::string& value) { return python_float(value).has_value(); }, "seconds"},
    {"--start-method", [](const std::string& value) { return contains(words("spawn fork forkserver"), value); },
     "spawn, fork or forkserver"},
    {"--numa-binding",
     [](const std::string& value) { return contains(words("node socket exclusive core-complex"), value); },
     "node, socket, exclusive or core-complex"},
});

// What torchrun checks of the value that it ends up with.
constexpr auto value_rules = std::to_array<OptionRule>({
    {"--max-restarts", is_not_negative, "a count of 0 or more"},
    {"--shutdown-timeout", is_not_negative, "whole seconds, 0 or more"},
    {"--monitor-interval", [](const std::string& value) { return !(python_float(value).value_or(0) <= 0); },
     "seconds, more than 0"},
    {"--event-log-handler",
     [](const std::string& value) { return contains(words("null console dynamic_rendezvous"), value); },
     "null, console or dynamic_rendezvous"},
    {"--redirects", is_stream_choice, "0 to 3, or pairs of a local rank below 10 and such a number, as in 0:1,1:3"},
    {"--tee", is_stream_choice, "0 to 3, or pairs of a local rank below 10 and such a number, as in 0:1,1:3"},
    {"--local-ranks-filter",
     [](const std::string& value) { return value.empty() || std::ranges::all_of(split(value, ','), is_python_int); },
     "local ranks separated by commas"},
});

}  // namespace

std::string variable_for(std::string_view flag) {
  std::string name = "PET_";
  for (const char c : flag.substr(2))
    name += c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

void require_convertible(const std::string& flag, const std::string& value) {
  const auto* rule = first_where(conversion_rules, [&](const OptionRule& each) { return each.flag == flag; });
  if (rule != nullptr && !rule->accepts(value))
    throw UsageError(fmt::format("{} {}: expected {}", flag, shown(value), rule->expected));
}

bool is_switched_on(const Settings& settings, const std::string& flag) {
  return settings.has_flag(flag) || python_int(settings.variable(variable_for(flag))).value_or(0) != 0;
}

void check_other_options(Settings& settings) {
  for (const auto& [flag, accepts, expected] : value_rules) {
    const auto text = settings.find(std::string(flag), variable_for(flag));
    if (settings.is_given(text) && !accepts(text.value)) settings.reject(text, fmt::format("expected {}", expected));
  }
  // These variables are read even where the flag is given.
  for (const auto& flag : words("--standalone --module --no-python --run-path --virtual-local-rank")) {
    const auto text = settings.find("", variable_for(flag));
    if (settings.is_given(text) && !is_python_int(text.value)) settings.reject(text, "expected 1 or 0");
  }
  if (is_switched_on(settings, "--module") && is_switched_on(settings, "--no-python") &&
      !is_switched_on(settings, "--run-path")) {
    settings.reject(settings.find("--module", "PET_MODULE"), "torchrun can't run a module with --no-python");
  }
}

}  // namespace ddpdoctor
