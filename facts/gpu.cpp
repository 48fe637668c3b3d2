#include "facts/gpu.h"

#include <algorithm>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/text.h"

namespace ddpdoctor {

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

Strings mask_entries(std::string_view mask) {
  Strings entries;
  if (is_one_of<std::string>(lower_case(without_strays(mask)), {"nodevfiles", "none", "void"})) return entries;
  std::string spaced(mask);
  std::ranges::replace_if(spaced, [](char c) { return contains(std::string_view(",;[]"), c); }, ' ');
  for (const auto& word : words(spaced)) {
    auto entry = without_strays(word);
    if (parse_integer(entry).value_or(0) < 0) break;  // the documented way to end the list
    if (!entry.empty()) entries.push_back(std::move(entry));
  }
  return entries;
}

std::string repaired_mask(std::string_view mask, int gpus) {
  Strings kept;
  for (const auto& entry : mask_entries(mask)) {
    const auto index = parse_integer(entry.starts_with("cuda:") ? entry.substr(5) : entry);
    if (index && *index < gpus) add_unique(kept, std::to_string(*index));
    if (entry.starts_with("GPU-") || entry.starts_with("MIG-")) add_unique(kept, entry);
  }
  return join(kept, ",");
}

}  // namespace ddpdoctor
