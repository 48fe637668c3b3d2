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

# Makes the library ddpdoctor_FOLDER from a folder's sources. The other arguments say what it links.
function(add_layer folder)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(ddpdoctor_${folder} STATIC ${sources})
  target_link_libraries(ddpdoctor_${folder} PUBLIC ddpdoctor_options ${ARGN})
  # The fuzzer needs to see into the parsers, and would only slow the arithmetic.
  if(DDPDOCTOR_SANITIZE AND NOT folder MATCHES "collectives|workloads")
    target_compile_options(ddpdoctor_${folder} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Lets the target's sources include "FILE.inc", which is that file as a string literal.
function(embed_text target file)
  file(READ "${PROJECT_SOURCE_DIR}/${file}" text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
  file(CONFIGURE OUTPUT "embedded/${file}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/embedded")
endfunction()
