#pragma once

#include "facts/rdma/rdma.h"

namespace ddpdoctor {

// Lists the ports and registers some memory, in a child process, and waits at most `limit`.
RdmaView inspect_rdma(Duration limit);

}  // namespace ddpdoctor
