# libvsum, which needs neither torch, Python nor CUDA's toolkit.
# docs/c-api.md gives the commands and the options.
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

# The library holds the kernels' source, and compiles each when it is first needed.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS
  csrc/include/*.h csrc/core/*.h csrc/cuda/params/*.h csrc/cuda/kernels/*.cuh)
set(embed ${PROJECT_SOURCE_DIR}/csrc/cuda/runtime/embed.sh)
add_custom_command(OUTPUT sources.c
  COMMAND sh ${embed} ${PROJECT_SOURCE_DIR}/csrc sources.c
  DEPENDS ${embed} ${headers}
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.c)
add_library(vsum SHARED ${sources} sources.c)
add_library(vsum::vsum ALIAS vsum)
set_target_properties(vsum PROPERTIES
  SOVERSION 1
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden)
target_include_directories(vsum PRIVATE csrc PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_link_libraries(vsum PRIVATE m ${CMAKE_DL_LIBS} -pthread)

set(warnings -Wall -Wextra -Wshadow -Wpedantic -Wconversion -Werror=switch $<$<BOOL:${VSUM_WERROR}>:-Werror>)
# These follow CFLAGS, and so undo its fast math. At the link, that would add start-up code that
# flushes subnormals for the whole process.
set(exact_math -fno-fast-math -fno-unsafe-math-optimizations -ffp-contract=off)
target_compile_options(vsum PRIVATE ${warnings} ${exact_math})
target_link_options(vsum PRIVATE ${exact_math} $<$<BOOL:${VSUM_WERROR}>:LINKER:--no-undefined>)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()
