# Adds the CUDA kernels to libvsum, compiled by NVCC.
include(${CMAKE_CURRENT_LIST_DIR}/architectures.cmake)

execute_process(COMMAND "${NVCC}" --list-gpu-arch OUTPUT_VARIABLE known RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "vsum: cannot run ${NVCC}; set NVCC to nvcc 12 or newer, or empty for a CPU-only build")
endif()
string(REGEX MATCHALL "[0-9]+" known "${known}")

set(TORCH_CUDA_ARCH_LIST "$ENV{TORCH_CUDA_ARCH_LIST}" CACHE STRING "The cards to compile for; empty for all")
if(TORCH_CUDA_ARCH_LIST MATCHES "[^ ,;]")
  vsum_listed_gencode(gencode "${known}" "${TORCH_CUDA_ARCH_LIST}")
else()
  vsum_default_gencode(gencode "${known}" "${CMAKE_SYSTEM_PROCESSOR}")
endif()

set(CMAKE_CUDA_COMPILER "${NVCC}")
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/api/*.cu csrc/cuda/*.c csrc/cuda/*.cu)
target_sources(vsum PRIVATE ${sources})
set_target_properties(vsum PROPERTIES
  CUDA_ARCHITECTURES OFF
  CUDA_RUNTIME_LIBRARY Static
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden)
target_include_directories(vsum SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

# Without -fmad=false, nvcc would fuse operations that the bounds' proofs, and the host, keep apart.
set(flags ${gencode} --threads=0 -ftz=false -fmad=false -Xfatbin=-compress-all
  "-Xcompiler=$<JOIN:${warnings};${exact_math},$<COMMA>>" $<$<BOOL:${VSUM_WERROR}>:-Werror=all-warnings>)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13) # early CUDA 12 drivers cannot unpack this
  list(APPEND flags --compress-mode=size)
endif()
target_compile_options(vsum PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
