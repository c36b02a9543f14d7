/* A libcuda.so.1 for a card of two SMs, in host memory. Its machine code is what nvrtc.c makes: a
 * shared library. That checks plans, indices, joins and arithmetic without a GPU. It says nothing
 * of races or speed. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memfd_create */
#include "cuda/runtime/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/plan/card.h"
#include "threads.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

/* As on a card, a new thread has no context, and can do nothing until it takes one. */
static _Thread_local bool has_context;

static int needs_context(void) {
  return has_context ? 0 : kCudaInvalidContext;
}

int cuInit(unsigned flags) {
  return 0;
}

int cuDriverGetVersion(int *version) {
  *version = 0; /* which tells the suite that the card is emulated */
  return 0;
}

int cuGetErrorString(int error, const char **text) {
  *text = "an error";
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  static const int values[] = {[kSms] = 2,
                               [kL2Bytes] = 0, /* so that an input of a MiB is long */
                               [kThreadsPerSm] = 2048,
                               [kMajor] = 9,
                               [kSharedBytesPerSm] = 228 << 10,
                               [kFp64Ratio] = 2};
  *value = values[attribute];
  return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = &threadIdx;
  return 0;
}

int cuCtxSetCurrent(void *context) {
  has_context = context;
  return 0;
}

int cuCtxGetDevice(int *device) {
  *device = 0;
  return needs_context();
}

/* The file stays open, so that each library has a name of its own. */
int cuLibraryLoadData(void **library, const void *code, void *jit_options, void *jit_values,
                      unsigned jit_count, void *options, void *values, unsigned count) {
  const size_t *size = code;
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (file < 0 || write(file, size + 1, *size) != (ssize_t)*size) return kCudaOutOfMemory;
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  *library = dlopen(path, RTLD_NOW);
  if (!*library) fprintf(stderr, "%s\n", dlerror());
  return *library ? 0 : kCudaInvalidImage;
}

int cuLibraryGetKernel(void **kernel, void *library, const char *symbol) {
  *kernel = dlsym(library, symbol);
  return *kernel ? 0 : kCudaInvalidImage;
}

int cuKernelGetFunction(void **function, void *kernel) {
  *function = kernel;
  return needs_context();
}

int cuLaunchKernelEx(const vsum_launch_config *config, void *kernel, void **arguments,
                     void **extra) {
  static pthread_mutex_t card = PTHREAD_MUTEX_INITIALIZER;
  void (*function)(void **) = NULL;
  memcpy((void *)&function, (const void *)&kernel, sizeof function);
  pthread_mutex_lock(&card);
  run_grid((dim3){config->blocks[0], config->blocks[1]}, config->threads[0], function, arguments);
  pthread_mutex_unlock(&card);
  return needs_context();
}

int cuMemGetInfo_v2(size_t *room, size_t *all) {
  *room = *all = SIZE_MAX;
  return needs_context();
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
  return posix_memalign(memory, 256, bytes) ? kCudaOutOfMemory : needs_context();
}

int cuMemFree_v2(void *memory) {
  free(memory);
  return needs_context();
}

int cuMemcpyAsync(void *to, const void *from, size_t bytes, void *stream) {
  memcpy(to, from, bytes);
  return needs_context();
}

int cuMemsetD8Async(void *memory, unsigned char value, size_t bytes, void *stream) {
  memset(memory, value, bytes);
  return needs_context();
}

/* All work is done by the time that its call returns, so streams and events hold nothing. */

int cuStreamCreate(void **stream, unsigned flags) {
  *stream = NULL;
  return needs_context();
}

int cuStreamSynchronize(void *stream) {
  return needs_context();
}

int cuStreamIsCapturing(void *stream, int *capturing) {
  *capturing = 0;
  return needs_context();
}

int cuStreamGetId(void *stream, unsigned long long *id) {
  *id = 0;
  return needs_context();
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  return 0;
}

int cuEventCreate(void **event, unsigned flags) {
  return needs_context();
}

int cuEventRecord(void *event, void *stream) {
  return needs_context();
}

int cuEventQuery(void *event) {
  return needs_context();
}

/* NOLINTEND(misc-unused-parameters) */
