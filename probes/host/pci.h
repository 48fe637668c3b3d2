// Each takes a device's folder in sysfs.
#pragma once

#include "facts/host/pci.h"

namespace ddpdoctor {

PciPlace pci_place(const std::string& folder);

// In a child: moves this thread to the device's own socket, so that the memory which it touches next is there too.
// False where the job has no CPU on it.
bool run_near(const std::string& folder);

}  // namespace ddpdoctor
