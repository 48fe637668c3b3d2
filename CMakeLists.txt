cmake_minimum_required(VERSION 3.22)
project(ddpdoctor VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(DDPDOCTOR_WERROR "Treat compiler warnings as errors" OFF)
option(DDPDOCTOR_SANITIZE "With clang: ASan, UBSan and the fuzzer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

if(SKBUILD)
  # pip lays these out under the venv as they are in the tarball.
  set(CMAKE_INSTALL_BINDIR "${SKBUILD_SCRIPTS_DIR}")
  set(CMAKE_INSTALL_LIBEXECDIR "${SKBUILD_DATA_DIR}/libexec")
  set(CMAKE_INSTALL_DATAROOTDIR "${SKBUILD_DATA_DIR}/share")
endif()
include(GNUInstallDirs)
include(Dependencies)
include(Layer)

add_layer(system PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE Asio::Asio OpenSSL::Crypto Re2::Re2 ZLIB::ZLIB
  ${CMAKE_DL_LIBS})
add_layer(facts ONE_UNIT COLD USES system)
add_layer(predict COLD USES facts)

# What gathers facts.
add_layer(devices USES predict PUBLIC Ibverbs::Ibverbs)
add_layer(collectives USES devices PRIVATE gloo Threads::Threads)
set_source_files_properties(collectives/kernels.cpp PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math")
add_layer(workloads USES collectives PRIVATE OneDnn::OneDnn OpenMP::OpenMP_CXX ZLIB::ZLIB)
# Replicas must stay equal to the bit on CPUs with and without fused multiply-add.
target_compile_options(ddpdoctor_workloads PRIVATE -ffp-contract=off -fno-trapping-math)
add_layer(probes COLD USES workloads PRIVATE Pmix::Headers)
foreach(script torch/torch_probe torch/torch_rank job/job_probe job/rehearsal)
  embed_text(ddpdoctor_probes probes/${script}.py)
endforeach()
add_layer(cluster USES probes)
add_layer(agent COLD USES cluster)

# What judges and shows them.
add_layer(diagnosis USES predict PRIVATE Re2::Re2)
add_layer(logs USES diagnosis PRIVATE Archive::Archive Re2::Re2 ZLIB::ZLIB)
target_include_directories(ddpdoctor_logs SYSTEM PRIVATE "${RapidJSON_INCLUDE_DIR}")
add_layer(report COLD USES diagnosis PRIVATE Re2::Re2)
embed_text(ddpdoctor_report report/document/page.css)

# What needs both.
add_layer(trials COLD USES cluster diagnosis)
add_layer(session COLD USES trials agent)
add_layer(cli COLD USES session report logs PRIVATE CLI11::CLI11 gloo OneDnn::OneDnn
  $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>
  WITHOUT cli/main.cpp)

# Each command is a layer by itself, so none can use another's insides.
add_library(ddpdoctor_commands INTERFACE)
file(GLOB commands RELATIVE "${PROJECT_SOURCE_DIR}/commands" CONFIGURE_DEPENDS commands/*/command.cpp)
foreach(command ${commands})
  get_filename_component(command ${command} DIRECTORY)
  add_layer(commands/${command} COLD USES cli)
  target_link_libraries(ddpdoctor_commands INTERFACE ddpdoctor_commands_${command})
endforeach()

add_executable(ddpdoctor cli/main.cpp)
target_link_libraries(ddpdoctor PRIVATE ddpdoctor_commands)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

install(TARGETS ddpdoctor)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS)
add_subdirectory(packaging)
