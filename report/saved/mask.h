// Every report goes through this before any format or the terminal gets it.
#pragma once

#include "report/report.h"

namespace ddpdoctor {

// In every text that it holds, the facts' included.
void mask_secrets(Report& report);

Findings with_secrets_masked(Findings findings);

}  // namespace ddpdoctor
