/* As much of CUDA's driver API as vsum uses. The driver is opened at the first call on CUDA, so the
 * library builds with no toolkit and loads with no driver. */
#pragma once

#include <stdbool.h>

#include "vsum.h"

enum {
  kCudaOutOfMemory = 2,
  kCudaInvalidImage = 200,
  kCudaInvalidContext = 201,
  kCudaNoBinaryForGpu = 209,
  kCudaUnsupportedPtx = 222,

  kEventWithoutTiming = 2,
  kRelaxedCapture = 2,
  kProgrammaticSerialization = 6
};

/* CUlaunchAttribute */
typedef struct vsum_launch_attribute {
  int id;
  _Alignas(8) int value[16];
} vsum_launch_attribute;

/* CUlaunchConfig */
typedef struct vsum_launch_config {
  unsigned blocks[3], threads[3], shared_bytes;
  void *stream;
  vsum_launch_attribute *attributes;
  unsigned attribute_count;
} vsum_launch_config;

/* Each returns a CUresult. Handles and device addresses are plain pointers here. */
typedef struct vsum_driver {
  int (*cuInit)(unsigned flags);
  int (*cuDriverGetVersion)(int *version);
  int (*cuGetErrorString)(int error, const char **text);
  int (*cuDeviceGetAttribute)(int *value, int attribute, int device);
  int (*cuDevicePrimaryCtxRetain)(void **context, int device);
  int (*cuCtxSetCurrent)(void *context);
  int (*cuCtxGetDevice)(int *device);
  int (*cuLibraryLoadData)(void **library, const void *code, void *jit_options, void *jit_values,
                           unsigned jit_count, void *options, void *values, unsigned count);
  int (*cuLibraryGetKernel)(void **kernel, void *library, const char *symbol);
  int (*cuKernelGetFunction)(void **function, void *kernel);
  int (*cuLaunchKernelEx)(const vsum_launch_config *config, void *kernel, void **arguments,
                          void **extra);
  int (*cuMemGetInfo_v2)(size_t *free, size_t *all);
  int (*cuMemAlloc_v2)(void **memory, size_t bytes);
  int (*cuMemsetD8Async)(void *memory, unsigned char value, size_t bytes, void *stream);
  int (*cuEventCreate)(void **event, unsigned flags);
  int (*cuEventRecord)(void *event, void *stream);
  int (*cuEventQuery)(void *event);
  int (*cuStreamIsCapturing)(void *stream, int *capturing);
  int (*cuStreamGetId)(void *stream, unsigned long long *id);
  int (*cuThreadExchangeStreamCaptureMode)(int *mode);
  int version; /* 12030 for CUDA 12.3 */
} vsum_driver;

/* It may be used once vsum_current_device has succeeded. */
extern vsum_driver vsum_cuda;

/* Starts the driver if need be. A thread that has no context yet gets the primary one of
 * `usual_device`, as CUDA's runtime would give it device 0's. */
vsum_status vsum_current_device(int usual_device, int *device);

static inline vsum_status vsum_status_of(int error) {
  return error ? VSUM_ERROR_CUDA + error : VSUM_OK;
}

const char *vsum_cuda_error_text(int error);
