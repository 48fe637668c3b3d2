#pragma once

#include "diagnosis/speed.h"
#include "report/page.h"

namespace ddpdoctor {

// Link speed, point-to-point rate and bus bandwidth side by side, and what follows from them.
void write_speed(Page& page, const Speed& speed);

}  // namespace ddpdoctor
