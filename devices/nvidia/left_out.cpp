// Takes the place of this folder's other sources in a build that has no NVIDIA headers.
#include "devices/nccl_library.h"
#include "system/library.h"

namespace ddpdoctor {

bool has_nvidia_support() { return false; }

std::unique_ptr<CudaDriver> load_cuda() { throw LibraryError("this ddpdoctor was built without cuda.h"); }

std::unique_ptr<NcclLibrary> load_nccl(const std::string& /*path*/) {
  throw LibraryError("this ddpdoctor was built without nccl.h");
}

}  // namespace ddpdoctor
