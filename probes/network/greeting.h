// The line that every listener of ours sends first. A TCPStore never speaks first, so a doctor can tell its own kind
// from a live job without writing a byte to it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "system/network/socket.h"

namespace ddpdoctor {

// The release and the wire protocol. Only equal versions form a group.
std::string_view doctor_version();

// Small enough for any path, so that the control channel gets through an MTU black hole.
constexpr SegmentLimit control_segments{536};

// The layout must stay the same in all versions, so that they can name each other's.
struct Greeting {
  static constexpr std::string_view marker = "ddpdoctor ";
  static constexpr std::size_t size = 128;

  std::string version;
  std::string purpose;
  std::string id;
  std::string nonce;  // for the caller to sign

  static Greeting fresh(const std::string& purpose, const std::string& id);
  static std::optional<Greeting> parse(std::string_view bytes);
  std::string bytes() const;
};

}  // namespace ddpdoctor
