// Remembers that this process ran out of something. From then on, a probe that fails says nothing about what it probed.
#pragma once

#include <cstdint>
#include <optional>

namespace ddpdoctor {

enum class Shortage : std::uint8_t { files, processes };

void note_shortage(Shortage kind);
// Returns `error`, an errno value, after noting whether it means that there are no descriptors left.
int noted(int error);

// The first that was noted.
std::optional<Shortage> shortage();

}  // namespace ddpdoctor
