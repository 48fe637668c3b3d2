#pragma once

// Lists of hosts in Slurm's notation, such as "login,n[01-04,12]".

#include "system/text/text.h"

namespace ddpdoctor {

struct HostRanges {
  Strings names;
  std::string error;  // if not empty, why the text is unusable
};

// Zero padding is kept, and several bracket groups multiply. An IPv6 address keeps its brackets. More than
// `most` names are refused before any is made.
HostRanges expand_ranges(std::string_view text, std::size_t most);

}  // namespace ddpdoctor
