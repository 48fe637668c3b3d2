// Questions to the kernel about its network state.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace ddpdoctor::netlink {

using Attributes = std::map<int, std::string_view>;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T read_as(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// What follows a header of `length` bytes and its padding.
std::string_view after(std::string_view bytes, std::size_t length);
std::string attribute(std::uint16_t type, const std::string& value);
Attributes attributes_in(std::string_view bytes);

// Never waits. Where the kernel refuses the question, there is no answer.
void ask_kernel(int protocol, std::uint16_t type, int flags, const std::string& body,
                const std::function<void(std::string_view)>& on_answer);

}  // namespace ddpdoctor::netlink
