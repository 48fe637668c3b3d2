#include "diagnosis/catalogue.h"

#include <algorithm>
#include <array>

namespace ddpdoctor {
namespace {

constexpr auto entries = std::to_array<CatalogueEntry>({
#define SECTION(title, introduction)
#define FINDING(name, ...) {Code::name, __VA_ARGS__},
#include "diagnosis/catalogue.inc"
#undef FINDING
#undef SECTION
});

}  // namespace

std::span<const CatalogueEntry> catalogue() { return entries; }

std::optional<Code> code_with_id(std::string_view id) {
  const auto* found = std::ranges::find(entries, id, &CatalogueEntry::id);
  return found == entries.end() ? std::nullopt : std::optional(found->code);
}

const CatalogueEntry& entry_for(Code code) { return entries.at(static_cast<std::size_t>(code)); }

}  // namespace ddpdoctor
