#include "facts/gpu/gpu.h"

#include <utility>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/text/text.h"

namespace ddpdoctor {

std::vector<PciCard> GpuView::compute_cards() const {
  const auto is_driven = [](const PciCard& card) { return card.module == "nvidia"; };
  const bool has_no_driver = driver == Driver::absent && device_files == 0;
  return those(cards, [&](const PciCard& card) {
    if (is_driven(card)) return true;
    if (is_one_of<std::string>(card.module, {"vfio-pci", "pci-stub", "pciback"})) return false;
    if (!card.is_display) return true;
    if (std::ranges::none_of(cards, is_driven)) return cards.size() > 1 || !has_no_driver;
    return std::ranges::any_of(cards, [&](const PciCard& twin) { return is_driven(twin) && twin.model == card.model; });
  });
}

int GpuView::due() const {
  if (cards.empty()) return open_files();  // a sandbox may have no bus to look at
  const auto fitted = static_cast<int>(compute_cards().size());
  // A container sees all of its host's cards. If it has the driver's library and no card is driven, none was withheld.
  const bool was_given_a_share =
      is_in_container && (device_files > 0 || driver == Driver::absent || driver == Driver::left_out ||
                          std::ranges::count(cards, "nvidia", &PciCard::module) > 0);
  return forbidden_files > 0 || was_given_a_share ? std::min(fitted, open_files()) : fitted;
}

bool GpuView::lacks_gpus() const {
  if (driver == Driver::refused) return due() > 0;
  // Beside a part of a GPU, CUDA shows nothing else.
  const auto is_part = [](const Gpu& gpu) { return gpu.name.find(" MIG ") != std::string::npos; };
  return started && std::cmp_less(started->size(), due()) && std::ranges::none_of(gpus, is_part);
}

const Gpu* GpuView::gpu_at(int ordinal) const {
  return ordinal >= 0 && std::cmp_less(ordinal, gpus.size()) ? &gpus[static_cast<std::size_t>(ordinal)] : nullptr;
}

const PciCard& GpuView::card_at(int ordinal) const {
  static const PciCard blank;
  const auto* gpu = gpu_at(ordinal);
  const auto card = gpu != nullptr ? std::ranges::find(cards, lower_case(gpu->bus_id), &PciCard::bus_id) : cards.end();
  return card != cards.end() ? *card : blank;
}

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
