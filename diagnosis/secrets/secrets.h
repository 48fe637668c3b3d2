// Passwords, tokens and keys in other people's text. All that masks one goes through here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdoctor {

// Gives out parts of a text with *** for each secret. It looks at the whole, since a part may lack the name that gives
// a secret away, and only once a part is wanted. A \v is where a line may have been wrapped.
class MaskedText {
 public:
  struct Span {
    std::size_t from = 0;
    std::size_t to = 0;
    auto operator<=>(const Span&) const = default;
  };

  // The text must outlive this.
  explicit MaskedText(std::string_view text) : text_(text) {}

  std::string_view unmasked() const { return text_; }
  // By positions in the unmasked text.
  std::string part(std::size_t from, std::size_t length);

 private:
  std::string_view text_;
  std::optional<std::vector<Span>> secrets_;  // in order, and apart
};

std::string without_secrets(std::string_view text);

}  // namespace ddpdoctor
