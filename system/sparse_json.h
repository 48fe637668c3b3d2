// JSON without the fields that load_json would leave as they are anyway. For the wire, not for files: it is only right
// for a reader with the same defaults.
#pragma once

#include "system/json.h"

namespace ddpdoctor {

// False where it can't be told cheaply, which only costs bytes.
template <class T>
bool is_unchanged(const T& value, const T& start) {
  using json_detail::is_a;
  if constexpr (is_a<T, std::optional>) {
    return !value;
  } else if constexpr (is_a<T, std::vector> || is_a<T, std::map>) {
    return value.empty() && start.empty();
  } else if constexpr (!is_a<T, std::variant> && std::equality_comparable<T>) {
    return value == start;
  } else {
    return false;
  }
}

// Nothing where `value` is what the reader starts from.
template <class T>
std::optional<Json> changes_json(const T& value, const T& start);

template <class T>
[[gnu::noinline]] Json sparse_json(const T& value) {
  using json_detail::is_a;
  if constexpr (is_a<T, std::optional>) {
    return value ? sparse_json(*value) : Json();
  } else if constexpr (is_a<T, std::vector>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(sparse_json(element));
    return array;
  } else if constexpr (is_a<T, std::variant>) {
    return Json::array({value.index(), std::visit([](const auto& held) { return sparse_json(held); }, value)});
  } else if constexpr (requires { value.fields(); }) {
    static const T start{};
    return changes_json(value, start).value_or(Json::object());
  } else {
    return save_json(value);
  }
}

// As DDPDOCTOR_CODEC, for what doctors say to each other.
#define DDPDOCTOR_WIRE_CODEC(Type)                     \
  template <>                                          \
  std::string encode(const Type& value) {              \
    return json_text(sparse_json(value));              \
  }                                                    \
  template <>                                          \
  std::optional<Type> decode(std::string_view bytes) { \
    return parse_json<Type>(bytes);                    \
  }

template <class T>
[[gnu::noinline]] std::optional<Json> changes_json(const T& value, const T& start) {
  if constexpr (requires { value.fields(); }) {
    Json object = Json::object();
    const auto add = [&](std::size_t position, std::optional<Json> change) {
      if (change) json_detail::add_field(object, T::field_names, position, std::move(*change));
    };
    [&]<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
      object.get_ref<Json::object_t&>().reserve(sizeof...(Index));
      (add(Index, changes_json(std::get<Index>(value.fields()), std::get<Index>(start.fields()))), ...);
    }(std::make_index_sequence<std::tuple_size_v<decltype(value.fields())>>{});
    return object.empty() ? std::nullopt : std::optional(std::move(object));
  } else {
    return is_unchanged(value, start) ? std::nullopt : std::optional(sparse_json(value));
  }
}

}  // namespace ddpdoctor
