#pragma once

#include <string>
#include <string_view>

namespace ddpdoctor {

// As text or a quoted attribute of HTML, SVG or XML. It is printable ASCII, since XML has no way to hold a control
// code.
std::string escaped(std::string_view text);

}  // namespace ddpdoctor
