#pragma once

// cuBLAS, loaded at run time. Use it in a child, like the driver.

#include "devices/cuda_driver.h"
#include "system/library.h"

namespace ddpdoctor {

struct BlasNotFound : LibraryError {
  using LibraryError::LibraryError;
};

// Its handle lasts as long as the process, since destroying one waits for the GPU with no deadline.
class BlasLibrary {
 public:
  // Takes the newest that the driver can run: beside the job's NCCL, as pip installs them, or else the system's.
  // Throws BlasNotFound, or LibraryError where it won't start.
  BlasLibrary(GpuContext& gpu, int driver_version, const std::string& nccl_path);

  // Queues c = a b for square matrices of floats that are stored by rows. Throws LibraryError.
  void multiply(int side, const std::byte* a, const std::byte* b, std::byte* c);

 private:
  GpuContext& gpu_;
  SharedLibrary library_;
  void* handle_ = nullptr;
};

}  // namespace ddpdoctor
