#pragma once

#include "facts/launch/launch.h"

namespace ddpdoctor {

// The job's flags as typed, by their spelling with dashes.
using JobFlags = std::map<std::string, std::string>;

// Reads job settings from flags and variables. A malformed flag is the doctor's own bad command line and throws
// UsageError; a malformed variable is the job's fault and is noted in the launch's problems.
class Settings {
 public:
  using Text = Setting<std::string>;

  Settings(const JobFlags& flags, const Environment& environment, Launch& launch)
      : flags_(flags), environment_(environment), launch_(launch) {}

  bool has_flag(const std::string& flag) const { return flags_.contains(flag); }
  std::string variable(const std::string& name) const { return value_of(environment_, name); }
  // The flag, else the variable. Where neither is set, the value is empty and the name is the variable's.
  Text find(const std::string& flag, const std::string& variable_name) const;
  // env:// takes an empty variable for an unset one, and torchrun doesn't.
  bool is_given(const Text& text) const;
  // Like find(), but notes that the setting is missing, and goes on with a misspelt twin's value if there is one.
  Text require(const std::string& flag, const std::string& variable_name);

  // These give nothing, or an empty host, for an absent or unusable value.
  std::optional<int> number(const Text& text, int least, int most, std::string_view what);
  std::optional<int> index(const Text& text);
  std::optional<int> count(const Text& text);
  std::optional<Port> port(const Text& text);
  std::string host(const Text& text);

  void reject(const Text& text, const std::string& why, std::optional<std::string> used_instead = std::nullopt);

 private:
  const JobFlags& flags_;
  const Environment& environment_;
  Launch& launch_;
};

}  // namespace ddpdoctor
