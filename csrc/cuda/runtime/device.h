/* What the process knows of each device: its card, and the kernels that it has loaded. */
#pragma once

#include "cuda/plan/plan.h"

typedef struct vsum_device vsum_device;

/* The calling thread's current device. It lasts as long as the process. */
vsum_status vsum_find_device(vsum_device **device, vsum_card *card);

/* Finds the handle to launch the kernel by, and compiles and loads it first if need be. The code is
 * for this capability. Loading takes device memory, for which `memory` may have to make room. */
vsum_status vsum_find_kernel(vsum_device *device, const vsum_kernel *kernel, int capability,
                             const vsum_memory *memory, void **handle);
