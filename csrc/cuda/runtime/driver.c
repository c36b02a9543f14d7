#include "cuda/runtime/driver.h"

#include <pthread.h>

#include "cuda/runtime/library.h"

vsum_driver vsum_cuda;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static vsum_status started;

static bool find_functions(void *library) {
#define FIND(name) FIND_FUNCTION(library, vsum_cuda, name)
  return FIND(cuInit) && FIND(cuDriverGetVersion) && FIND(cuGetErrorString) &&
         FIND(cuDeviceGetAttribute) && FIND(cuDevicePrimaryCtxRetain) && FIND(cuCtxSetCurrent) &&
         FIND(cuCtxGetDevice) && FIND(cuLibraryLoadData) && FIND(cuLibraryGetKernel) &&
         FIND(cuKernelGetFunction) && FIND(cuLaunchKernelEx) && FIND(cuMemGetInfo_v2) &&
         FIND(cuMemAlloc_v2) && FIND(cuMemsetD8Async) && FIND(cuEventCreate) &&
         FIND(cuEventRecord) && FIND(cuEventQuery) && FIND(cuStreamIsCapturing) &&
         FIND(cuStreamGetId) && FIND(cuThreadExchangeStreamCaptureMode);
}

static void start(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library || !find_functions(library)) {
    started = VSUM_ERROR_NO_CUDA;
    return;
  }
  int error = vsum_cuda.cuInit(0);
  if (!error) error = vsum_cuda.cuDriverGetVersion(&vsum_cuda.version);
  started = vsum_status_of(error);
}

vsum_status vsum_current_device(int usual_device, int *device) {
  pthread_once(&once, start);
  if (started) return started;
  int error = vsum_cuda.cuCtxGetDevice(device);
  if (error == kCudaInvalidContext) {
    void *context = NULL;
    *device = usual_device;
    error = vsum_cuda.cuDevicePrimaryCtxRetain(&context, usual_device);
    if (!error) error = vsum_cuda.cuCtxSetCurrent(context);
  }
  return vsum_status_of(error);
}

const char *vsum_cuda_error_text(int error) {
  if (error == kCudaNoBinaryForGpu)
    return "vsum: this GPU is too old; use one of compute capability 7.5 or later, or the CPU";
  if (error == kCudaInvalidImage || error == kCudaUnsupportedPtx) {
    return "vsum: the CUDA driver is older than the NVRTC that compiled a kernel; update the "
           "driver, or install a torch or a toolkit for the CUDA version that nvidia-smi shows";
  }
  const char *text = NULL;
  if (vsum_cuda.cuGetErrorString) vsum_cuda.cuGetErrorString(error, &text);
  return text ? text : "vsum: unknown status";
}
