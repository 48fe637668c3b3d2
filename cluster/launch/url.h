// Hosts, endpoints and init-method URLs, read as PyTorch reads them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "system/network/address.h"

namespace ddpdoctor {

constexpr Port default_master_port = 29500;

// A name or an address literal, with nothing around it.
bool is_host(std::string_view text);

struct HostPort {
  std::string host;
  std::optional<Port> port;
  std::string error;  // if not empty, why the text is unusable
};

// "host", "host:port", "[v6]", "[v6]:port" or a bare IPv6 literal.
HostPort parse_host_port(std::string_view text);

// The same as torchrun reads it: whatever follows the last colon outside brackets is the port.
HostPort parse_rdzv_endpoint(std::string_view text);

struct InitMethod {
  std::string scheme;  // "env", "tcp" or "file"
  std::string host;
  Port port = 0;
  std::string path;
  std::map<std::string, std::string> query;
  std::string error;  // if not empty, why PyTorch would reject the URL
};

InitMethod parse_init_method(std::string_view url);
// The valid URL that a rejected one was most likely meant to be.
std::optional<std::string> repaired_init_method(std::string_view url);

}  // namespace ddpdoctor
