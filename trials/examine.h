#pragma once

#include "trials/inquiry.h"

namespace ddpdoctor {

// Runs every probe on the inquiry's roster. Nothing if someone arrived or left in the meantime.
std::optional<Examination> examine(Inquiry& inquiry);

// Tests the working addresses again across the --idle pause. Nothing if none work, or someone left.
std::optional<Survey> examine_after_idle(Inquiry& inquiry, const Examination& exam);

}  // namespace ddpdoctor
