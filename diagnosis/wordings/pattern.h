// Turns the wordings of the table into searches.
#pragma once

#include "system/text/text.h"

namespace ddpdoctor {

struct LogPattern {
  std::string regex;  // for RE2, over lines whose white space is single spaces, and \v where one was wrapped
  Strings names;      // of its groups
  // A text that matches has one of these as it stands, even where it was wrapped once or its quotes were changed.
  Strings keys;
};

LogPattern pattern_of(std::string_view wording);

}  // namespace ddpdoctor
