#pragma once

#include <string>
#include <string_view>

namespace ddpdoctor {

constexpr std::size_t random_id_length = 24;

// Unpredictable, in hexadecimal.
std::string random_id();
bool is_random_id(std::string_view text);

// HMAC-SHA256 in hexadecimal: shows knowledge of `secret` without revealing it.
constexpr std::size_t signature_length = 64;
std::string sign(std::string_view secret, std::string_view message);
bool signature_matches(std::string_view signature, std::string_view secret, std::string_view message);

std::string to_base64(std::string_view bytes);

}  // namespace ddpdoctor
