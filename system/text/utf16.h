#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace ddpdoctor {

// UTF-16 to UTF-8, piece by piece. Half of a surrogate pair is left out.
class Utf16Decoder {
 public:
  explicit Utf16Decoder(bool is_big_endian);
  std::string decode(std::string_view bytes);
  bool has_decoded_all() const { return pending_.empty() && !has_skipped_; }

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::string pending_;
  bool has_skipped_ = false;
};

}  // namespace ddpdoctor
