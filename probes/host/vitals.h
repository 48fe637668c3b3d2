#pragma once

#include "facts/smoke/smoke_run.h"

namespace ddpdoctor {

// Watches the CPUs, one interface and the RDMA ports for a moment, and reads their error counters. A driver can hang:
// call it in a child. `root` is for tests.
Vitals read_vitals(const Host& host, const std::string& interface, const std::string& root = "");

}  // namespace ddpdoctor
