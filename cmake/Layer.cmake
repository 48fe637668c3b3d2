add_library(ddpdoctor_options INTERFACE)
target_include_directories(ddpdoctor_options INTERFACE "${PROJECT_SOURCE_DIR}")
# Peers' input reaches most of the program, so the standard library's bounds checks stay on in releases.
target_compile_definitions(ddpdoctor_options INTERFACE _GLIBCXX_ASSERTIONS DDPDOCTOR_VERSION="${PROJECT_VERSION}")
target_compile_options(ddpdoctor_options INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers -fstack-protector-strong
  $<$<BOOL:${DDPDOCTOR_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 gives these falsely inside std::string, std::optional and std::variant (its bugs 105329 and 80635).
  target_compile_options(ddpdoctor_options INTERFACE -Wno-restrict -Wno-maybe-uninitialized)
endif()
if(DDPDOCTOR_SANITIZE)
  add_compile_options(-O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Compiles each folder's sources as one unit, since most of the time goes to the headers that they share. So a name in
# an anonymous namespace must be unique in its folder.
function(unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    get_filename_component(folder "${source}" ABSOLUTE)
    get_filename_component(folder "${folder}" DIRECTORY)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${folder}")
    string(MAKE_C_IDENTIFIER ${folder} folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# Makes the library ddpdoctor_FOLDER from a folder and those below it. Its files may include their own, and those of
# the layers that it USES, directly or not. PUBLIC and PRIVATE are other people's libraries.
# ONE_UNIT is for a layer whose folders have too little code to be worth a unit each. COLD is for one that runs
# once a run, rather than for each byte or message: -O1 builds it a third faster.
function(add_layer folder)
  cmake_parse_arguments(layer "ONE_UNIT;COLD" "" "USES;PUBLIC;PRIVATE;WITHOUT" ${ARGN})
  string(REPLACE / _ target ddpdoctor_${folder})
  file(GLOB_RECURSE files RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS "${folder}/*.h" "${folder}/*.cpp")
  list(REMOVE_ITEM files ${layer_WITHOUT} "")
  add_library(${target} STATIC ${files})
  unite_folders(${target})
  if(layer_ONE_UNIT)
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP all)
  endif()
  target_link_libraries(${target} PUBLIC ddpdoctor_options ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})

  if(layer_COLD)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()

  set(allowed ${folder})
  foreach(used ${layer_USES})
    target_link_libraries(${target} PUBLIC ddpdoctor_${used})
    get_target_property(theirs ddpdoctor_${used} LAYERS)
    list(APPEND allowed ${theirs})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES LAYERS "${allowed}")
  add_custom_command(OUTPUT ${target}.checked DEPENDS ${files} cmake/CheckLayer.cmake VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DFILES=${files}" "-DALLOWED=${allowed}" -P cmake/CheckLayer.cmake
    COMMAND "${CMAKE_COMMAND}" -E touch "${PROJECT_BINARY_DIR}/${target}.checked"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMENT "Checking the includes of ${folder}/")
  add_custom_target(${target}_includes DEPENDS ${target}.checked)
  add_dependencies(${target} ${target}_includes)

  # The fuzzer needs to see into the parsers, and would only slow the arithmetic.
  if(DDPDOCTOR_SANITIZE AND NOT folder MATCHES "collectives|workloads")
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Lets the target's sources include "FILE.inc", which is that file as a string literal.
function(embed_text target file)
  file(READ "${PROJECT_SOURCE_DIR}/${file}" text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
  file(CONFIGURE OUTPUT "embedded/${file}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/embedded")
endfunction()
