#include "system/text/host_ranges.h"

#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

[[noreturn]] void refuse_size(std::size_t most) {
  throw std::invalid_argument(fmt::format("it names more than {} hosts", most));
}

Strings items_of(std::string_view text) {
  Strings items(1);
  bool in_brackets = false;
  for (const char c : text) {
    if (c == (in_brackets ? '[' : ']')) throw std::invalid_argument("its square brackets don't pair up");
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == ',' && !in_brackets) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  if (in_brackets) throw std::invalid_argument("its square brackets don't pair up");
  std::erase(items, "");
  return items;
}

// What stands between one pair of brackets.
Strings choices_in(std::string_view group, std::size_t most) {
  if (contains(group, ':')) return {fmt::format("[{}]", group)};
  Strings choices;
  for (const auto& range : split(group, ',')) {
    const auto ends = split(trim(range), '-');
    if (ends.size() > 2 || !all_digits(ends.front()) || !all_digits(ends.back()))
      throw std::invalid_argument(shown(range) + " is not a number or a range such as 01-16");
    const auto first = parse_integer(ends.front());
    const auto last = parse_integer(ends.back());
    if (first && last && *first > *last) throw std::invalid_argument("the range " + shown(range) + " runs backwards");
    if (!first || !last || std::cmp_greater_equal(*last - *first, most - choices.size())) refuse_size(most);
    for (std::int64_t step = 0; step <= *last - *first; ++step)
      choices.push_back(fmt::format("{:0{}}", *first + step, ends.front().size()));
  }
  return choices;
}

Strings names_in(std::string_view item, std::size_t most) {
  constexpr std::size_t longest_name = 512;
  Strings names(1);
  while (!item.empty()) {
    const bool is_group = item.front() == '[';
    const auto end = std::min(item.find(is_group ? ']' : '['), item.size());
    const auto choices =
        is_group ? choices_in(item.substr(1, end - 1), most) : Strings{std::string(item.substr(0, end))};
    item.remove_prefix(is_group ? end + 1 : end);
    if (names.size() * choices.size() > most) refuse_size(most);
    Strings longer;
    for (const auto& name : names) {
      for (const auto& choice : choices) {
        if (longer.emplace_back(name + choice).size() > longest_name) throw std::invalid_argument("a name is too long");
      }
    }
    names = std::move(longer);
  }
  return names;
}

}  // namespace

HostRanges expand_ranges(std::string_view text, std::size_t most) {
  try {
    Strings names;
    for (const auto& item : items_of(text)) {
      append(names, names_in(item, most));
      if (names.size() > most) refuse_size(most);
    }
    return {names};
  } catch (const std::invalid_argument& refusal) {
    return {.error = refusal.what()};
  }
}

}  // namespace ddpdoctor
