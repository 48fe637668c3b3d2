# RapidJSON's own CMake package has /usr/include written into it, which is wrong for a cross-compiler.
find_path(RapidJSON_INCLUDE_DIR rapidjson/reader.h)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RapidJSON REQUIRED_VARS RapidJSON_INCLUDE_DIR)
