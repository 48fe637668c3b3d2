#include "cluster/launch/url.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include <fmt/format.h>

#include "cluster/launch/python_text.h"
#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

const Strings& schemes() {
  static const Strings names{"env", "tcp", "file"};
  return names;
}

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' || c == '-' || c == '_';
}

// Python's URL parser drops these wherever they are, so a CRLF script's URL works.
std::string without_line_breaks(std::string_view url) {
  std::string text(url);
  std::erase_if(text, [](char c) { return c == '\r' || c == '\n' || c == '\t'; });
  return text;
}

void read_tcp_location(std::string_view location, InitMethod& method) {
  const auto endpoint = parse_host_port(location);
  if (location.empty()) {
    method.error = "it names no host and port";
  } else if (std::ranges::count(location, ':') > 1 && !location.starts_with('[')) {
    method.error = "an IPv6 address needs square brackets";
  } else if (!endpoint.error.empty()) {
    method.error = endpoint.error;
  } else if (!endpoint.port) {
    method.error = "its port number is missing";
  }
  method.host = lower_case(endpoint.host);
  method.port = endpoint.port.value_or(0);
}

HostPort split_at_last_colon(std::string_view text) {
  auto host = text;
  std::optional<std::string_view> port;
  if (const auto colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
    host = text.substr(0, colon);
    port = text.substr(colon + 1);
  }
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!is_host(host)) return {.error = fmt::format("{} is not a host name or address", shown(host))};
  if (!port) return {.host = std::string(host)};
  const auto number = all_digits(*port) ? parse_integer(*port) : std::nullopt;
  if (!number || !std::in_range<Port>(*number)) {
    return {.error = fmt::format("{} is not a port number from 1 to 65535", shown(*port))};
  }
  return {.host = std::string(host), .port = static_cast<Port>(*number)};
}

}  // namespace

bool is_host(std::string_view text) {
  constexpr std::size_t longest_name = 253;
  if (contains(text, ':')) {
    const auto percent = std::min(text.find('%'), text.size());
    const auto zone = text.substr(std::min(percent + 1, text.size()));
    return IpAddress::parse(text.substr(0, percent)) && std::ranges::all_of(zone, is_name_character);
  }
  return !text.empty() && text.size() <= longest_name && !text.starts_with('-') &&
         std::ranges::all_of(text, is_name_character);
}

HostPort parse_host_port(std::string_view text) {
  return is_host(text) ? HostPort{.host = std::string(text)} : split_at_last_colon(text);
}

HostPort parse_rdzv_endpoint(std::string_view text) {
  constexpr std::size_t longest_port = 5;
  text = python_strip(text);
  auto endpoint = split_at_last_colon(text);
  if (contains(text, '%')) return {.error = "torchrun takes no zone (%) in an address"};
  if (!endpoint.error.empty() && is_host(text)) {
    return {.error = fmt::format("torchrun takes what follows the last colon for the port, so write [{}]:PORT", text)};
  }
  if (endpoint.port && text.size() - text.rfind(':') - 1 > longest_port)
    return {.error = "a port number has at most five digits"};
  return endpoint;
}

InitMethod parse_init_method(std::string_view url) {
  const auto text = without_line_breaks(url);
  const auto colon = text.find(':');
  InitMethod method{.scheme = lower_case(text.substr(0, colon))};
  method.scheme.erase(0, method.scheme.find_first_not_of(' '));
  if (colon == std::string::npos || !contains(schemes(), method.scheme)) {
    return {.error = "it does not start with env://, tcp:// or file://"};
  }
  auto rest = std::string_view(text).substr(colon + 1);
  rest = rest.substr(0, rest.find('#'));
  if (const auto mark = rest.find('?'); mark != std::string_view::npos) {
    for (const auto& pair : split(rest.substr(mark + 1), '&')) {
      const auto parts = split(pair, '=');
      if (parts.size() > 1) method.query[parts[0]] = parts[1];
      if (parts.size() == 1 && !pair.empty()) method.error = fmt::format("{} after the ? has no value", shown(pair));
    }
    rest = rest.substr(0, mark);
  }
  std::string_view location;
  if (rest.starts_with("//")) {
    location = rest.substr(2, rest.find('/', 2) - 2);
    rest.remove_prefix(2 + location.size());
  }
  if (method.scheme == "tcp") read_tcp_location(location, method);
  if (method.scheme == "file") {
    method.path = rest;
    if (rest.empty()) method.error = "its path is missing: a path follows three slashes, as in file:///shared/store";
  }
  return method;
}

std::optional<std::string> repaired_init_method(std::string_view url) {
  const auto text = without_strays(url);
  const auto word = text.substr(0, text.find_first_of(":/"));
  const auto rest = text.substr(std::min(text.find_first_not_of(":/", word.size()), text.size()));
  Strings guesses{text};
  if (const auto scheme = closest_spelling(word, schemes())) {
    if (scheme == "env") guesses.emplace_back("env://");
    if (scheme == "file" && contains(rest, '/')) guesses.push_back("file:///" + rest);
    if (scheme == "tcp") append(guesses, {"tcp://" + rest, fmt::format("tcp://{}:{}", rest, default_master_port)});
  }
  guesses.push_back((text.starts_with('/') ? "file://" : "tcp://") + text);
  const auto* valid =
      first_where(guesses, [](const std::string& guess) { return parse_init_method(guess).error.empty(); });
  return valid != nullptr ? std::optional(*valid) : std::nullopt;
}

}  // namespace ddpdoctor
