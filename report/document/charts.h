// Figures of inline SVG. report/document/page.css gives them their colours.
#pragma once

#include "report/document/document.h"

namespace ddpdoctor {

// Empty where it has no point that can be drawn.
std::string figure_of(LineChart chart);
std::string figure_of(const PairMap& map);

}  // namespace ddpdoctor
