// Which names hold a secret. Training logs are full of tokens and keys that are none. RE2 is in this header.
#pragma once

#include <re2/re2.h>

#include <cstdint>
#include <string_view>

namespace ddpdoctor {

// Every name that can hold one has a match of this in it.
const RE2& secret_stems();

struct SettingName {
  std::string_view text;    // "HF_TOKEN", "apiKey" or "--password"
  std::string_view before;  // all the text before it

  bool is_flag() const { return text.starts_with('-'); }
};

enum class Secrecy : std::uint8_t {
  none,
  if_random,     // only a value that looks drawn at random
  if_no_name,    // unless the value reads as a name, as a dictionary's or a store's key does
  if_no_figure,  // unless it is a small number or one of a tokenizer's marks
  always,
  next_word,   // even in a sentence
  whole_line,  // a header of several values
};

Secrecy secrecy_of(const SettingName& name);

// What joins a name to its value: = or :, the place after a flag, or only a sentence.
enum class Binding : std::uint8_t { sign, flag, prose };

bool is_secret(Secrecy secrecy, Binding binding, std::string_view value, bool is_quoted);

}  // namespace ddpdoctor
