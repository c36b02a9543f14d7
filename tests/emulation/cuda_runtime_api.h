/* As much of the CUDA runtime as vsum and tests/c/test_cuda.c use, in host memory. With this folder
 * first on the include path, a C++ compiler builds the kernels, and threads.cpp runs them. That
 * checks their indices, joins and arithmetic without a GPU. It says nothing of races or speed. */
#pragma once

#include <stdlib.h>
#include <string.h>

typedef int cudaError_t;
typedef struct emulated_stream *cudaStream_t;
enum {
  cudaSuccess,
  cudaErrorNoKernelImageForDevice,
  cudaErrorInsufficientDriver,
  cudaErrorMemoryAllocation
};
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

static inline const char *cudaGetErrorString(cudaError_t error) {
  return error ? "an error" : "no error";
}

enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor = 9,
  cudaDevAttrComputeCapabilityMinor = 0,
  cudaDevAttrMultiProcessorCount = 2,
  cudaDevAttrSingleToDoublePrecisionPerfRatio = 2,
  cudaDevAttrMemoryClockRate = 1,
  cudaDevAttrGlobalMemoryBusWidth = 1,
  cudaDevAttrL2CacheSize = 0 /* so that an input of a MiB is long */
};

static inline cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute,
                                                 int device) {
  *value = attribute;
  return device;
}

static inline cudaError_t cudaStreamCreate(cudaStream_t *stream) {
  *stream = NULL;
  return cudaSuccess;
}

static inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream != NULL;
}

static inline cudaError_t cudaMalloc(void **memory, size_t bytes) {
  return posix_memalign(memory, 256, bytes);
}

static inline cudaError_t cudaFree(void *memory) {
  free(memory);
  return cudaSuccess;
}

static inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind,
                                          cudaStream_t stream) {
  (void)kind;
  memcpy(to, from, bytes);
  return cudaStreamSynchronize(stream);
}

static inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
  memset(to, byte, bytes);
  return cudaStreamSynchronize(stream);
}
