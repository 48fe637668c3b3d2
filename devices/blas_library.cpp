#include "devices/blas_library.h"

#include <fmt/format.h>

#include "system/files.h"

namespace ddpdoctor {
namespace {

// As in cublas_api.h, which comes only with half a gigabyte of library. Each returns 0 for success.
using Create = int(void** handle);
using SetStream = int(void* handle, void* stream);
using Sgemm = int(void* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                  const void* a, int a_stride, const void* b, int b_stride, const float* beta, void* c, int c_stride);

SharedLibrary find_library(int driver_version, const std::string& nccl_path) {
  constexpr int oldest = 10;
  const int newest = std::clamp(driver_version / 1000, oldest, 2 * oldest);
  const auto beside = parent_folder(nccl_path);
  for (int major = newest; major >= oldest; --major) {
    Strings folders{""};
    if (!nccl_path.empty())
      folders = {beside + "/", beside + "/../../cublas/lib/", fmt::format("{}/../../cu{}/lib/", beside, major), ""};
    for (const auto& folder : folders) {
      try {
        return SharedLibrary(fmt::format("{}libcublas.so.{}", folder, major));
      } catch (const LibraryError&) {
        continue;
      }
    }
  }
  throw BlasNotFound(fmt::format("there is no libcublas.so.{} or older", newest));
}

}  // namespace

BlasLibrary::BlasLibrary(GpuContext& gpu, int driver_version, const std::string& nccl_path)
    : gpu_(gpu), library_(find_library(driver_version, nccl_path)) {
  gpu_.make_current();
  int status = library_.require<Create>("cublasCreate_v2")(&handle_);
  if (status == 0) status = library_.require<SetStream>("cublasSetStream_v2")(handle_, gpu_.stream());
  if (status != 0) throw LibraryError(fmt::format("{} did not start (status {})", library_.path(), status));
}

void BlasLibrary::multiply(int side, const std::byte* a, const std::byte* b, std::byte* c) {
  constexpr float one = 1;
  constexpr float zero = 0;
  gpu_.make_current();
  // cuBLAS reads by columns, so it sees each matrix transposed, and the factors swap.
  const int status = library_.require<Sgemm>("cublasSgemm_v2")(handle_, 0, 0, side, side, side, &one, b, side, a, side,
                                                               &zero, c, side);
  // Any status can come from a library that is older than the GPU. A fault of the GPU shows on the stream.
  if (status != 0) throw LibraryError(fmt::format("{} refused the product (status {})", library_.path(), status));
}

}  // namespace ddpdoctor
