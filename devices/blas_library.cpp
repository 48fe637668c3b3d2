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
using GetVersion = int(void* handle, int* version);
using GemmEx = int(void* handle, int transposes_a, int transposes_b, int m, int n, int k, const void* alpha,
                   const void* a, int a_type, int a_stride, const void* b, int b_type, int b_stride, const void* beta,
                   void* c, int c_type, int c_stride, int compute_type, int algorithm);
constexpr int sums_in_float32 = 68;
constexpr int any_algorithm = -1;

int type_code(DataType type) { return type == DataType::bfloat16 ? 14 : type == DataType::half ? 2 : 0; }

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

int BlasLibrary::version() const {
  int version = 0;
  auto* get = library_.find<GetVersion>("cublasGetVersion_v2");
  return get != nullptr && get(handle_, &version) == 0 ? version : 0;
}

DataType BlasLibrary::best_precision() const {
  constexpr int first_with_these_codes = 11000;
  constexpr int volta = 7;
  const int generation = gpu_.traits().generation;
  if (version() < first_with_these_codes || generation < volta) return DataType::float32;
  return generation == volta ? DataType::half : DataType::bfloat16;
}

void BlasLibrary::multiply(int side, DataType factors, const std::byte* a, const std::byte* b, DataType result,
                           std::byte* c) {
  constexpr float one = 1;
  constexpr float zero = 0;
  gpu_.make_current();
  // cuBLAS reads by columns, so it sees each matrix transposed, and the factors swap.
  const int status =
      factors == DataType::float32
          ? library_.require<Sgemm>("cublasSgemm_v2")(handle_, 0, 0, side, side, side, &one, b, side, a, side, &zero, c,
                                                      side)
          : library_.require<GemmEx>("cublasGemmEx")(handle_, 0, 0, side, side, side, &one, b, type_code(factors), side,
                                                     a, type_code(factors), side, &zero, c, type_code(result), side,
                                                     sums_in_float32, any_algorithm);
  // Any status can come from a library that is older than the GPU. A fault of the GPU shows on the stream.
  if (status != 0) throw LibraryError(fmt::format("{} refused the product (status {})", library_.path(), status));
}

}  // namespace ddpdoctor
