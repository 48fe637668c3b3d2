# Only the headers: the launcher's own library is loaded at run time.
find_package(PkgConfig QUIET)
pkg_check_modules(Pmix_PC QUIET pmix)
find_path(Pmix_INCLUDE_DIR pmix.h HINTS ${Pmix_PC_INCLUDE_DIRS})

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Pmix REQUIRED_VARS Pmix_INCLUDE_DIR)

if(Pmix_FOUND AND NOT TARGET Pmix::Headers)
  add_library(Pmix::Headers INTERFACE IMPORTED)
  set_target_properties(Pmix::Headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${Pmix_INCLUDE_DIR}")
endif()
