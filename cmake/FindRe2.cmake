# Debian ships no CMake package for RE2, and newer releases need Abseil's libraries, which pkg-config knows.
find_package(PkgConfig QUIET)
pkg_check_modules(Re2_PC QUIET IMPORTED_TARGET GLOBAL re2)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Re2 REQUIRED_VARS Re2_PC_LINK_LIBRARIES)

if(Re2_FOUND AND NOT TARGET Re2::Re2)
  # Some releases ask for an older C++ standard.
  set_property(TARGET PkgConfig::Re2_PC PROPERTY INTERFACE_COMPILE_OPTIONS "")
  add_library(Re2::Re2 ALIAS PkgConfig::Re2_PC)
endif()
