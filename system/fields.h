// Lets plain structs and enums name their parts, so that json.h can save them without every header including it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

// The empty pack puts off making the tuple until it is used. Otherwise most of each unit's time goes on them.
#define DDPDOCTOR_FIELDS(...)                                           \
  static constexpr std::string_view field_names = #__VA_ARGS__;         \
  auto fields(auto&... none) { return std::tie(__VA_ARGS__, none...); } \
  auto fields(auto&... none) const { return std::tie(__VA_ARGS__, none...); }

// A field's or an enumerator's name is its key in saved reports, and tests/saved/keys lists those for good. One that is
// renamed keeps its key by `new_name STORED_AS(key)`. A field with NOT_STORED travels between doctors only.
#define STORED_AS(key)
#define NOT_STORED

#define DDPDOCTOR_ENUM(Name, ...)                 \
  enum class Name : std::uint8_t { __VA_ARGS__ }; \
  constexpr std::string_view enumerator_names(Name) { return #__VA_ARGS__; }

namespace ddpdoctor {

// The entry at `position` in "a, b, c"; empty past the end.
constexpr std::string_view nth_entry(std::string_view names, std::size_t position) {
  for (; position > 0; --position) {
    const auto comma = names.find(',');
    if (comma == std::string_view::npos) return {};
    names.remove_prefix(comma + 2);
  }
  return names.substr(0, names.find(','));
}

constexpr std::string_view nth_name(std::string_view names, std::size_t position) {
  const auto entry = nth_entry(names, position);
  return entry.ends_with(')') ? entry.substr(0, entry.size() - 1).substr(entry.find('(') + 1)
                              : entry.substr(0, entry.find(' '));
}

constexpr bool is_stored(std::string_view names, std::size_t position) {
  return !nth_entry(names, position).ends_with("NOT_STORED");
}

template <class Enum>
std::vector<Enum> all_values() {
  std::vector<Enum> values;
  while (!nth_name(enumerator_names(Enum{}), values.size()).empty()) values.push_back(static_cast<Enum>(values.size()));
  return values;
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return nth_name(enumerator_names(value), static_cast<std::size_t>(value));
}

}  // namespace ddpdoctor
