# Only the tests need them, for the doubles. NvidiaHeaders_ROOT may list the folders to look in.
set(places "$ENV{CUDA_HOME}" "$ENV{CONDA_PREFIX}" /usr/local/cuda /opt/cuda)
find_path(NvidiaHeaders_CUDA cuda_runtime.h PATHS ${places} PATH_SUFFIXES include)
find_path(NvidiaHeaders_NCCL nccl.h PATHS ${places} PATH_SUFFIXES include)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NvidiaHeaders REQUIRED_VARS NvidiaHeaders_CUDA NvidiaHeaders_NCCL)

if(NvidiaHeaders_FOUND AND NOT TARGET Nvidia::Headers)
  add_library(Nvidia::Headers INTERFACE IMPORTED)
  set_target_properties(Nvidia::Headers PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${NvidiaHeaders_CUDA};${NvidiaHeaders_NCCL}")
endif()
