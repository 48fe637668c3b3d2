// The finding codes, from the one table in catalogue.inc.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ddpdoctor {

enum class Code : std::uint8_t {
#define SECTION(title, introduction)
#define FINDING(name, ...) name,
#include "diagnosis/catalogue.inc"
#undef FINDING
#undef SECTION
};

struct CatalogueEntry {
  Code code;
  std::string_view id;
  std::string_view cause;
  std::string_view fix;
  std::string_view symptom;  // completes "In PyTorch this shows as ..."; empty where there is no one wording
};

std::span<const CatalogueEntry> catalogue();
const CatalogueEntry& entry_for(Code code);
std::optional<Code> code_with_id(std::string_view id);

}  // namespace ddpdoctor
