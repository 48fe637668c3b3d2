# rdma-core ships no CMake package.
find_path(Ibverbs_INCLUDE_DIR infiniband/verbs.h)
if(PORTABLE_TOOLCHAIN)
  set(Ibverbs_LIBRARY host_verbs) # see packaging/host_verbs.cpp
else()
  find_library(Ibverbs_LIBRARY ibverbs)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Ibverbs REQUIRED_VARS Ibverbs_LIBRARY Ibverbs_INCLUDE_DIR)

if(Ibverbs_FOUND AND NOT TARGET Ibverbs::Ibverbs)
  add_library(Ibverbs::Ibverbs INTERFACE IMPORTED)
  set_target_properties(Ibverbs::Ibverbs PROPERTIES
    INTERFACE_LINK_LIBRARIES "${Ibverbs_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${Ibverbs_INCLUDE_DIR}")
endif()
