// The exchange that tests a path. After the listener's greeting, each round is:
//
//   dialler:  signature of the greeting's nonce, payload size, seconds until the next round, payload
//   listener: 0, or 1 + the offset of the first wrong byte; then the same payload
#pragma once

#include <optional>

#include "system/crypto.h"
#include "system/network/stream.h"

namespace ddpdoctor {

// Large enough for TCP to reach full-sized offloaded packets, which some faults need.
constexpr std::uint32_t payload_size = 512 << 10;
constexpr std::size_t round_header_size = signature_length + 8;

// The first `size` bytes of one fixed pseudo-random sequence.
std::string_view payload(std::uint32_t size);

// Reads a payload, and notes in `first_bad_byte` where it first differs.
void read_payload(Stream& stream, std::uint32_t size, std::optional<std::uint32_t>& first_bad_byte, Stream::Done done);

inline std::string payload_challenge(const std::string& nonce) { return "payload " + nonce; }

}  // namespace ddpdoctor
