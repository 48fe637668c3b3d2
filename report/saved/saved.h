// What can be done with reports that were saved.
#pragma once

#include "report/report.h"
#include "report/saved/saved_json.h"

namespace ddpdoctor {

// The verdict and the findings are the saved ones, whatever today's rules would say. Secrets are masked. Throws
// UnusableReport.
Report read_report(std::string_view text);

// Works out from the facts the parts of a diagnosis that only lay them out: the support matrix and a sweep's curves.
void derive_details(Report& report);

// Whether both are of one group, as its members' reports are.
bool has_same_doctors(const Report& one, const Report& other);

// One diagnosis from the reports of one attempt. A group that has several is counted once. Throws UnusableReport.
Report merged(std::vector<Report> reports);

// Throws UnusableReport.
Report compared(const Report& earlier, const Report& later);

// Replaces names, users, paths and addresses. Each gets the same stand-in in all of these reports. Throws
// UnusableReport.
void redact(std::span<Report> reports);

// In every text that it holds, the facts' included. Every report goes through this before it is shown or saved.
void mask_secrets(Report& report);

Findings with_secrets_masked(Findings findings);

struct Baseline {
  Figures figures;
  bool was_busy = false;
  Strings good;
  DDPDOCTOR_FIELDS(figures, was_busy, good)
};

// From the report of a sound smoke test. Throws UnusableReport.
Baseline baseline_in(std::string_view report);

}  // namespace ddpdoctor
