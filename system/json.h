// JSON for the types that fields.h describes. It is slow to compile: include it from source files only.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <utility>
#include <variant>

#include <nlohmann/json.hpp>

#include "system/fields.h"
#include "system/network/address.h"
#include "system/units.h"

namespace ddpdoctor {

using Json = nlohmann::ordered_json;

namespace json_detail {

template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

inline void require(bool holds) {
  if (!holds) throw std::invalid_argument("unexpected JSON value");
}

template <class Variant, std::size_t... Index>
void select_alternative(Variant& variant, std::size_t index, std::index_sequence<Index...> /*all*/) {
  require(((index == Index && (variant.template emplace<Index>(), true)) || ...));
}

// These two, and the functions for each type, are kept out of line: hundreds of fields would each get a copy.
[[gnu::noinline]] inline void add_field(Json& object, std::string_view names, std::size_t position, Json&& value) {
  object.get_ref<Json::object_t&>().emplace_back(nth_name(names, position), std::move(value));
}

template <class Tree>
[[gnu::noinline]] const Tree* find_field(const Tree& object, std::string_view names, std::size_t position) {
  const auto found = object.find(nth_name(names, position));
  return found != object.end() ? &*found : nullptr;
}

// Ordered objects copy recursively and insert in linear time, so depth and width are bounded before parsing.
inline bool has_modest_shape(std::string_view text, int max_keys = 128) {
  constexpr std::size_t max_depth = 24;
  auto comparisons_left = std::int64_t{1} << 28U;
  std::vector<int> keys{0};
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '{' || c == '[') keys.push_back(0);
    if (c == '}' || c == ']') keys.pop_back();
    if (keys.empty() || keys.size() > max_depth || (c == ':' && ++keys.back() > max_keys)) return false;
    if (c == ':') comparisons_left -= keys.back();
    if (comparisons_left < 0) return false;
  }
  return true;
}

}  // namespace json_detail

template <class T>
[[gnu::noinline]] Json save_json(const T& value) {
  using json_detail::is_a;
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (is_a<T, std::chrono::duration>) {
    return seconds(value);
  } else if constexpr (std::is_same_v<T, Rate>) {
    return value.bytes_per_second;
  } else if constexpr (std::is_same_v<T, IpAddress>) {
    return value.scoped_text();
  } else if constexpr (is_a<T, std::optional>) {
    return value ? save_json(*value) : Json();
  } else if constexpr (is_a<T, std::vector>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(save_json(element));
    return array;
  } else if constexpr (is_a<T, std::map>) {
    Json object = Json::object();
    for (const auto& [key, element] : value) object[key] = save_json(element);
    return object;
  } else if constexpr (is_a<T, std::variant>) {
    return Json::array({value.index(), std::visit([](const auto& held) { return save_json(held); }, value)});
  } else if constexpr (std::is_empty_v<T>) {
    return Json::object();
  } else if constexpr (requires { value.fields(); }) {
    Json object = Json::object();
    object.get_ref<Json::object_t&>().reserve(std::tuple_size_v<decltype(value.fields())>);
    std::size_t position = 0;
    const auto save = [&](const auto& field) {
      if (is_stored(T::field_names, position))
        json_detail::add_field(object, T::field_names, position, save_json(field));
      ++position;
    };
    std::apply([&](const auto&... field) { (save(field), ...); }, value.fields());
    return object;
  } else {
    return value;
  }
}

// Throws where a value has the wrong type or range. Absent fields keep their defaults.
template <class Tree, class T>
[[gnu::noinline]] void load_json(const Tree& json, T& value) {
  using json_detail::is_a;
  using json_detail::require;
  if constexpr (std::is_enum_v<T>) {
    value = T{};
    while (name_of(value) != json.template get_ref<const std::string&>()) {
      value = static_cast<T>(static_cast<int>(value) + 1);
      require(!name_of(value).empty());
    }
  } else if constexpr (is_a<T, std::chrono::duration>) {
    const std::chrono::duration<double> length(json.template get<double>());
    require(length >= 0s && length < std::chrono::years(200));
    value = std::chrono::round<T>(length);
  } else if constexpr (std::is_same_v<T, Rate>) {
    value = Rate{json.template get<double>()};
  } else if constexpr (std::is_same_v<T, IpAddress>) {
    const auto address = IpAddress::parse(json.template get_ref<const std::string&>());
    require(address.has_value());
    value = *address;
  } else if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) load_json(json, value.emplace());
  } else if constexpr (is_a<T, std::vector>) {
    require(json.is_array());
    value.clear();
    for (const auto& element : json) load_json(element, value.emplace_back());
  } else if constexpr (is_a<T, std::map>) {
    require(json.is_object());
    for (const auto& item : json.items()) load_json(item.value(), value[item.key()]);
  } else if constexpr (is_a<T, std::variant>) {
    json_detail::select_alternative(value, json.at(0).template get<std::size_t>(),
                                    std::make_index_sequence<std::variant_size_v<T>>{});
    std::visit([&](auto& held) { load_json(json.at(1), held); }, value);
  } else if constexpr (std::is_empty_v<T>) {
    require(json.is_object());
  } else if constexpr (requires { value.fields(); }) {
    require(json.is_object());
    std::size_t position = 0;
    const auto load = [&](auto& field) {
      if (const auto* found = json_detail::find_field(json, T::field_names, position++)) load_json(*found, field);
    };
    std::apply([&](auto&... field) { (load(field), ...); }, value.fields());
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    require(json.is_number_unsigned()
                ? std::in_range<T>(json.template get<std::uint64_t>())
                : json.is_number_integer() && std::in_range<T>(json.template get<std::int64_t>()));
    value = json.template get<T>();
  } else {
    value = json.template get<T>();
  }
}

// Host names and variables are arbitrary bytes, so invalid UTF-8 is replaced rather than refused.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

template <class T>
std::optional<T> parse_json(std::string_view text) {
  if (!json_detail::has_modest_shape(text)) return std::nullopt;
  try {
    T value{};
    load_json(nlohmann::json::parse(text), value);  // not Json, which copies its members as it grows
    return value;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace ddpdoctor
