#pragma once

#include <string>
#include <string_view>

#include "report/document/document.h"

namespace ddpdoctor {

// As text or a quoted attribute of HTML, SVG or XML. It is printable ASCII, since XML has no way to hold a control
// code.
std::string escaped(std::string_view text);

// Inline SVG, which page.css gives its colours. Empty where it has no point that can be drawn.
std::string figure_of(LineChart chart);
std::string figure_of(const PairMap& map);

}  // namespace ddpdoctor
