#pragma once

#include <random>
#include <string>
#include <string_view>

namespace ddpdoctor {

// Inputs for property tests: the same in every run.
class Chance {
 public:
  std::size_t below(std::size_t limit) { return engine_() % limit; }
  int between(int least, int most) {
    return least + static_cast<int>(below(static_cast<std::size_t>(most - least) + 1));
  }

  std::string bytes(std::size_t longest) {
    std::string result(below(longest + 1), '\0');
    for (char& byte : result) byte = static_cast<char>(below(256));
    return result;
  }

  std::string text(std::string_view alphabet, std::size_t longest) {
    std::string result(below(longest + 1), '\0');
    for (char& letter : result) letter = alphabet[below(alphabet.size())];
    return result;
  }

  // `text` with one byte changed, added or removed.
  std::string damaged(std::string text, std::string_view alphabet) {
    return text.replace(below(text.size() + 1), below(2), below(2), alphabet[below(alphabet.size())]);
  }

 private:
  std::mt19937_64 engine_{20261225};
};

}  // namespace ddpdoctor
