# The toolchain of the wheel and the tarball, whose program needs nothing from its host but glibc 2.28 or later.
# PORTABLE_TOOLCHAIN, in the environment, is the folder that scripts/portable-toolchain prints.
if(NOT PORTABLE_TOOLCHAIN)
  set(PORTABLE_TOOLCHAIN "$ENV{PORTABLE_TOOLCHAIN}" CACHE PATH "What scripts/portable-toolchain prints")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PORTABLE_TOOLCHAIN)

set(CMAKE_SYSTEM_NAME Linux)
get_filename_component(CMAKE_SYSTEM_PROCESSOR "${PORTABLE_TOOLCHAIN}" NAME)
set(CMAKE_C_COMPILER "${PORTABLE_TOOLCHAIN}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${PORTABLE_TOOLCHAIN}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_FLAGS_INIT "-ffunction-sections -fdata-sections")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -include cstdint") # older libraries count on other headers for it

# Nothing of ours is exported, so the host's NCCL gets the host's libstdc++, however old or new.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--gc-sections,--exclude-libs,ALL,-z,relro,-z,now")
file(GLOB OpenMP_gomp_LIBRARY "${PORTABLE_TOOLCHAIN}/compiler/lib/gcc/*/*/libgomp.a")
set(OpenMP_gomp_LIBRARY "${OpenMP_gomp_LIBRARY}" CACHE FILEPATH "")

# The build runs the program that writes the man page.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_CROSSCOMPILING_EMULATOR env)
else()
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR}-static
    -L "${PORTABLE_TOOLCHAIN}/compiler/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu/sysroot")
endif()

set(CMAKE_FIND_ROOT_PATH "${PORTABLE_TOOLCHAIN}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} "${PORTABLE_TOOLCHAIN}/usr/lib/pkgconfig")
