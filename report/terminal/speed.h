#pragma once

#include "diagnosis/bench/speed.h"
#include "report/terminal/page.h"

namespace ddpdoctor {

// Link speed, point-to-point rate and bus bandwidth side by side, and what follows from them.
void write_speed(Page& page, const Speed& speed);

}  // namespace ddpdoctor
