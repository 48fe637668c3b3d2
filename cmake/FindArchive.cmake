# libarchive, linked statically: the shared one needs libxml2 and ICU, 35 MB that --copy would carry for formats that no
# log has.
find_package(PkgConfig QUIET)
pkg_check_modules(Archive_PC QUIET libarchive)
list(REMOVE_ITEM Archive_PC_STATIC_LIBRARIES archive xml2)
find_library(Archive_LIBRARY libarchive.a HINTS ${Archive_PC_LIBRARY_DIRS})
set(parts Archive_LIBRARY)
set(needs)
foreach(name ${Archive_PC_STATIC_LIBRARIES})
  find_library(Archive_${name} ${name})
  list(APPEND parts Archive_${name})
  list(APPEND needs ${Archive_${name}})
endforeach()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Archive REQUIRED_VARS ${parts} Archive_PC_FOUND)

if(Archive_FOUND AND NOT TARGET Archive::Archive)
  add_library(Archive::Archive STATIC IMPORTED)
  set_target_properties(Archive::Archive PROPERTIES IMPORTED_LOCATION "${Archive_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${Archive_PC_INCLUDE_DIRS}" INTERFACE_LINK_LIBRARIES "${needs}")
endif()
