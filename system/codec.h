// Turns a message type into bytes and back, without exposing JSON's heavy header to the caller.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ddpdoctor {

template <class T>
std::string encode(const T& value);

// Nothing where the bytes are not a well-formed T.
template <class T>
std::optional<T> decode(std::string_view bytes);

}  // namespace ddpdoctor

// Defines both for one type, in a source file that includes system/json.h.
#define DDPDOCTOR_CODEC(Type)                          \
  template <>                                          \
  std::string encode(const Type& value) {              \
    return json_text(save_json(value));                \
  }                                                    \
  template <>                                          \
  std::optional<Type> decode(std::string_view bytes) { \
    return parse_json<Type>(bytes);                    \
  }
