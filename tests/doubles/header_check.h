// Holds our declarations of a library against its own header, at compile time.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "devices/symbol.h"

namespace ddpdoctor {

// Their name for a type of ours whose size says nothing, such as a handle.
template <class Ours>
struct Counterpart {};

template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (requires { typename Counterpart<Ours>::Type; })
    return std::is_same_v<typename Counterpart<Ours>::Type, Theirs>;
  else if constexpr (std::is_void_v<Ours>)
    return std::is_same_v<Ours, Theirs>;
  else if constexpr (std::is_pointer_v<Ours>)
    return std::is_pointer_v<Theirs> && is_passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else
    return !std::is_pointer_v<Theirs> && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs> && sizeof(Ours) == sizeof(Theirs);
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool is_called_alike(Symbol<OurResult(Ours...)> call, std::string_view name,
                               TheirResult (* /*theirs*/)(Theirs...)) {
  return name == call.name && is_passed_alike<OurResult, TheirResult>() && (is_passed_alike<Ours, Theirs>() && ...);
}

template <class Ours, class Theirs>
constexpr bool is_equal(Ours ours, Theirs theirs) {
  return static_cast<long long>(ours) == static_cast<long long>(theirs);
}

}  // namespace ddpdoctor

#define SAME_TYPE(Ours, Theirs) \
  template <>                   \
  struct Counterpart<Ours> {    \
    using Type = Theirs;        \
  }
// A header's macro may add a version to the name.
#define EXPANDED(name) #name
#define SAME_CALL(ours, theirs) \
  static_assert(is_called_alike(ours, EXPANDED(theirs), static_cast<decltype(&(theirs))>(nullptr)))
#define SAME_PLACE(Ours, our_field, Theirs, their_field)                      \
  static_assert(offsetof(Ours, our_field) == offsetof(Theirs, their_field) && \
                sizeof(Ours::our_field) == sizeof(Theirs::their_field))
