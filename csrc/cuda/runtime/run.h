/* Runs the plans of one call. */
#pragma once

#include "cuda/runtime/device.h"

typedef struct vsum_call {
  vsum_setting setting;
  vsum_device *device;
  const vsum_memory *memory;
  void *stream;
} vsum_call;

/* For the current device. The workspace may be null if no plan will need it. */
vsum_status vsum_start_call(vsum_call *call, void *workspace, const vsum_memory *memory,
                            void *stream);

/* It queues each plan's launches on the call's stream. */
vsum_taker vsum_runner(vsum_call *call);
