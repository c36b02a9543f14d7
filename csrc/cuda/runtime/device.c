/* Devices and kernels are in lists that only grow, at their heads, so a call finds them without a
 * lock. */
#include "cuda/runtime/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/runtime/cache.h"
#include "cuda/runtime/driver.h"

enum { kBucketBits = 8, kRoomToLoad = 32 << 20 };

typedef struct loaded {
  vsum_kernel kernel;
  void *handle;
  const struct loaded *next;
} loaded;

typedef _Atomic(const loaded *) bucket;

struct vsum_device {
  int number;
  vsum_card card;
  vsum_device *next;
  bucket buckets[1 << kBucketBits];
};

static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(vsum_device *) devices;

static int ask_driver(int device, vsum_attribute attribute) {
  int value = 0;
  vsum_cuda.cuDeviceGetAttribute(&value, (int)attribute, device); /* every device has these */
  return value;
}

static vsum_device *known_device(int number) {
  vsum_device *device = devices;
  while (device && device->number != number) device = device->next;
  return device;
}

/* Asking for the memory clock is slow, so each card is read once. */
static vsum_device *add_device(int number) {
  pthread_mutex_lock(&adding);
  vsum_device *device = known_device(number);
  if (!device) {
    device = calloc(1, sizeof *device);
    if (device) {
      device->number = number;
      device->card = vsum_read_card(ask_driver, number);
      device->next = devices;
      devices = device;
    }
  }
  pthread_mutex_unlock(&adding);
  return device;
}

vsum_status vsum_find_device(vsum_device **device, vsum_card *card) {
  int number = 0;
  const vsum_status status = vsum_current_device(0, &number);
  if (status) return status;
  *device = known_device(number);
  if (!*device) *device = add_device(number);
  if (!*device) return VSUM_ERROR_MEMORY;
  *card = (*device)->card;
  return VSUM_OK;
}

static bucket *bucket_of(vsum_device *device, const vsum_kernel *kernel) {
  uint64_t hash = (uintptr_t)kernel->family;
  for (int i = 0; i < kMostConstants; ++i) hash = 31 * hash + (uint64_t)kernel->constants[i];
  return &device->buckets[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - kBucketBits)];
}

static void *known_handle(bucket *list, const vsum_kernel *kernel) {
  for (const loaded *each = *list; each; each = each->next) {
    if (each->kernel.family == kernel->family &&
        !memcmp(each->kernel.constants, kernel->constants, sizeof kernel->constants)) {
      return each->handle;
    }
  }
  return NULL;
}

/* The handle suits any context of the device, so it outlives a reset. Asking for its function loads
 * it into the current context now, while there is room. */
static int load(vsum_code code, void **handle) {
  const size_t start = strlen(code.bytes) + 1;
  char *image = malloc(code.size - start); /* for its alignment */
  if (!image) return kCudaOutOfMemory;
  memcpy(image, code.bytes + start, code.size - start);
  void *library = NULL, *function = NULL;
  int error = vsum_cuda.cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0);
  if (!error) error = vsum_cuda.cuLibraryGetKernel(handle, library, code.bytes);
  if (!error) error = vsum_cuda.cuKernelGetFunction(&function, *handle);
  free(image);
  return error;
}

/* Several threads may come here with the same kernel, and the first loads it. */
static vsum_status add_kernel(bucket *list, const vsum_kernel *kernel, vsum_code code,
                              void **handle) {
  vsum_status status = VSUM_OK;
  pthread_mutex_lock(&adding);
  *handle = known_handle(list, kernel);
  if (!*handle) {
    loaded *added = malloc(sizeof *added);
    status = added ? vsum_status_of(load(code, handle)) : VSUM_ERROR_MEMORY;
    if (status) {
      free(added);
    } else {
      *added = (loaded){*kernel, *handle, *list};
      *list = added;
    }
  }
  pthread_mutex_unlock(&adding);
  return status;
}

static vsum_status compile_and_add(bucket *list, const vsum_kernel *kernel, int capability,
                                   const vsum_memory *memory, void **handle) {
  char text[kMostKernelText];
  vsum_describe_kernel(kernel, text);
  vsum_code code;
  bool kept = false;
  vsum_status status = vsum_find_code(text, capability, false, &code, &kept);
  if (status) return status;
  /* The room must be made first: the driver never recovers from a load that found none. */
  size_t room = 0, all = 0;
  if (memory->make_room && !vsum_cuda.cuMemGetInfo_v2(&room, &all) && room < kRoomToLoad)
    memory->make_room();
  status = add_kernel(list, kernel, code, handle);
  free(code.bytes);
  return status;
}

vsum_status vsum_find_kernel(vsum_device *device, const vsum_kernel *kernel, int capability,
                             const vsum_memory *memory, void **handle) {
  bucket *list = bucket_of(device, kernel);
  *handle = known_handle(list, kernel);
  if (*handle) return VSUM_OK;
  /* Loading would otherwise break a capture under way, on this stream or another. */
  int mode = kRelaxedCapture;
  vsum_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  const vsum_status status = compile_and_add(list, kernel, capability, memory, handle);
  vsum_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}
