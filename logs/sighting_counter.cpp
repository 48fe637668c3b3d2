#include "logs/sighting_counter.h"

#include <utility>

#include <fmt/format.h>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_speakers = 8192;
constexpr std::size_t most_bytes = 12 << 20;
constexpr std::size_t always_kept = 8;  // of each rule

std::string identity_of(const Sighting& sighting) {
  const auto& [host, label, rank, local_rank, task, pid] = sighting.speaker;
  auto identity = fmt::format(
      "{} {} {} {} {} {} {} {} {} {}",
      sighting.rule->wordings.empty() ? -static_cast<int>(sighting.role()) : static_cast<int>(sighting.wording),
      sighting.file, host, label, rank.value_or(-1), local_rank.value_or(-1), task.value_or(-1), pid.value_or(-1),
      sighting.user_code, sighting.is_remark);
  for (const auto& [name, value] : sighting.values) identity += fmt::format("\n{}={}", name, value);
  return identity;
}

}  // namespace

void SightingCounter::add(Sighting sighting) {
  const auto identity = identity_of(sighting);
  const auto hash = std::hash<std::string>{}(identity);
  if (const auto known = by_hash_.find(hash); known != by_hash_.end()) {
    auto& first = facts_.sightings[known->second.index];
    if (std::exchange(known->second.line, sighting.line) < sighting.line) ++first.copies;
    first.last_line = sighting.last_line;
    return;
  }
  // What says least gives way first.
  const bool says_little = is_one_of(sighting.role(), {Role::vague, Role::aftermath, Role::launcher, Role::alarm});
  if (++counts_[sighting.rule] > always_kept && bytes_ > (says_little ? most_bytes / 4 : most_bytes)) {
    facts_.is_abridged |= !says_little;
    facts_.has_overflowed |= sighting.is_failure() || sighting.role() == Role::alarm;
    return;
  }
  constexpr std::size_t bytes_a_value = 112;
  bytes_ += sizeof sighting + sighting.text.size() + identity.size() + (bytes_a_value * sighting.values.size());
  by_hash_.emplace(hash, Entry{facts_.sightings.size(), sighting.line});
  facts_.sightings.push_back(std::move(sighting));
}

void SightingCounter::add_speaker(std::size_t file, const Speaker& speaker) {
  if (speakers_.size() < most_speakers && speaker != Speaker{}) speakers_.emplace(file, speaker);
}

void SightingCounter::forget_latest(std::size_t file) {
  auto& sightings = facts_.sightings;
  const auto all = sightings.size();
  while (!sightings.empty() && sightings.back().file == file) sightings.pop_back();
  if (sightings.size() < all)
    std::erase_if(by_hash_, [&](const auto& entry) { return entry.second.index >= sightings.size(); });
  speakers_.erase(speakers_.lower_bound({file, {}}), speakers_.end());
}

LogFacts SightingCounter::take() {
  facts_.speakers.assign(speakers_.begin(), speakers_.end());
  return std::move(facts_);
}

}  // namespace ddpdoctor
