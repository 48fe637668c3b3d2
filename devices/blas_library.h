#pragma once

// cuBLAS, loaded at run time. Use it in a child, like the driver.

#include "devices/cuda_driver.h"
#include "facts/ranks/collective.h"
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

  // 120803 for 12.8.3; 0 where it won't say.
  int version() const;
  // What this GPU's tensor cores are fastest at in training, or float32 where it has none.
  DataType best_precision() const;

  // Queues c = a b for square matrices that are stored by rows. Sums are made in float32. Throws LibraryError.
  void multiply(int side, DataType factors, const std::byte* a, const std::byte* b, DataType result, std::byte* c);

 private:
  GpuContext& gpu_;
  SharedLibrary library_;
  void* handle_ = nullptr;
};

}  // namespace ddpdoctor
