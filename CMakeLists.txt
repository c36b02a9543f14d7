# libvsum, which needs neither torch nor Python. docs/c-api.md gives the commands and the options.
cmake_minimum_required(VERSION 3.22...4.1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS csrc/api/version.c)
file(STRINGS csrc/api/version.c version REGEX "^#define VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(vsum VERSION ${version} LANGUAGES C)

# Off in an install, which a newer compiler's warnings should not stop.
option(VSUM_WERROR "Treat warnings as errors" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/api/*.c csrc/core/*.c csrc/cpu/*.c)
list(FILTER sources EXCLUDE REGEX "/no_cuda\\.c$")
add_library(vsum SHARED ${sources})
add_library(vsum::vsum ALIAS vsum)
set_target_properties(vsum PROPERTIES
  SOVERSION 1
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden)
target_include_directories(vsum PRIVATE csrc PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_link_libraries(vsum PRIVATE m)

set(warnings -Wall -Wextra -Wshadow -Werror=switch $<$<BOOL:${VSUM_WERROR}>:-Werror>)
# These follow CFLAGS, and so undo its fast math. At the link, that would add start-up code that
# flushes subnormals for the whole process.
set(exact_math -fno-fast-math -fno-unsafe-math-optimizations -ffp-contract=off)
target_compile_options(vsum PRIVATE
  "$<$<COMPILE_LANGUAGE:C>:${warnings};-Wpedantic;-Wconversion;${exact_math}>")
# The static CUDA runtime stays private, so it cannot clash with the program's own.
target_link_options(vsum PRIVATE ${exact_math} LINKER:--exclude-libs,ALL $<$<BOOL:${VSUM_WERROR}>:LINKER:--no-undefined>)

include(cmake/tell.cmake)
include(cmake/nvcc.cmake)
if(NVCC)
  include(cmake/cuda.cmake)
else()
  target_sources(vsum PRIVATE csrc/api/no_cuda.c)
  if(SKBUILD)
    vsum_tell("vsum: no nvcc on PATH or under CUDA_HOME, so this install is CPU-only")
  else()
    message(NOTICE "vsum: no nvcc on PATH or under CUDA_HOME, so this build is CPU-only")
  endif()
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()
