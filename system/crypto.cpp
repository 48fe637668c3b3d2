#include "system/crypto.h"

#include <unistd.h>

#include <array>
#include <stdexcept>

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "system/text/text.h"

namespace ddpdoctor {

std::string random_id() {
  std::string bytes(random_id_length / 2, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) throw std::runtime_error("the kernel gives no random numbers");
  return to_hex(bytes);
}

bool is_random_id(std::string_view text) { return text.size() == random_id_length && from_hex(text); }

std::string sign(std::string_view secret, std::string_view message) {
  // The prefix keeps the key long enough for FIPS builds when the secret is short or empty.
  const std::string key = "a fixed prefix for keys:" + std::string(secret);
  std::array<unsigned char, signature_length / 2> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA256");
  }
  return to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

bool signature_matches(std::string_view signature, std::string_view secret, std::string_view message) {
  const auto expected = sign(secret, message);
  return signature.size() == expected.size() && CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

std::string to_base64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  const int length =
      EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                      reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  text.resize(static_cast<std::size_t>(length));
  return text;
}

}  // namespace ddpdoctor
