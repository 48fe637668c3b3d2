find_package(GTest REQUIRED)
include(GoogleTest)

add_library(fuzz_targets STATIC fuzz/targets.cpp fuzz/fuzzer.cpp)
target_link_libraries(fuzz_targets PUBLIC ddpdoctor_commands)
if(DDPDOCTOR_SANITIZE)
  add_executable(fuzzer fuzz/fuzzer.cpp ../workloads/data_files.cpp)
  target_compile_options(fuzzer PRIVATE -fsanitize=fuzzer-no-link)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE fuzz_targets GTest::gtest_main)
unite_folders(unit_tests)
target_compile_definitions(unit_tests PRIVATE TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# The program as a build without NVIDIA's headers gives it. Its own object wins over those in the archive.
add_executable(ddpdoctor_without_nvidia ../cli/main.cpp ../devices/nvidia/left_out.cpp)
target_link_libraries(ddpdoctor_without_nvidia PRIVATE ddpdoctor_commands)

# What the end-to-end tests use beside the program.
add_executable(gradients tools/gradients.cpp)
target_link_libraries(gradients PRIVATE ddpdoctor_workloads)
add_executable(large_report tools/large_report.cpp unit/sample.cpp)
target_link_libraries(large_report PRIVATE ddpdoctor_report)
add_executable(read_launches tools/read_launches.cpp)
target_link_libraries(read_launches PRIVATE ddpdoctor_commands)
add_library(bucket_fault MODULE tools/bucket_fault.cpp)
target_link_libraries(bucket_fault PRIVATE ddpdoctor_options gloo ${CMAKE_DL_LIBS})

# Each double has a folder of its own, so that a test can put one beside the other's real counterpart.
function(add_double name version)
  add_library(${name}_double SHARED ${ARGN})
  target_link_libraries(${name}_double PRIVATE ddpdoctor_options Nvidia::Headers Threads::Threads)
  set_target_properties(${name}_double PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY doubles/${name})
endfunction()

if(NvidiaHeaders_FOUND)
  add_double(cuda 1 doubles/cuda_double.cpp)
  add_double(nccl 2 doubles/nccl_double.cpp doubles/nccl_mesh.cpp doubles/nccl_arithmetic.cpp)
  target_link_libraries(nccl_double PRIVATE cuda_double)
  add_double(cublas 12 doubles/cublas_double.cpp)
  target_link_libraries(cublas_double PRIVATE cuda_double)
endif()
set(NVML_HEADER_FOLDER "" CACHE PATH "What scripts/nvml-header prints. The tests of the GPUs' health need it")
if(NvidiaHeaders_FOUND AND NVML_HEADER_FOLDER)
  add_double(nvidia-ml 1 doubles/nvml_double.cpp doubles/nvml_header_check.cpp)
  target_link_libraries(nvidia-ml_double PRIVATE cuda_double)
  target_include_directories(nvidia-ml_double SYSTEM BEFORE PRIVATE "${NVML_HEADER_FOLDER}")
endif()

# Programs that have no sanitizer load these too.
foreach(library bucket_fault cuda_double nccl_double cublas_double nvidia-ml_double)
  if(DDPDOCTOR_SANITIZE AND TARGET ${library})
    target_compile_options(${library} PRIVATE -fno-sanitize=all)
    target_link_options(${library} PRIVATE -fno-sanitize=all)
  endif()
endforeach()
add_subdirectory(mixes)
