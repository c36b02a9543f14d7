#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "vsum_pool.h"

static inline vsum_status vsum_status_of(cudaError_t error) {
  return error ? VSUM_ERROR_CUDA + (vsum_status)error : VSUM_OK;
}

/* If the device is full, has the caller's allocator give its cache back. True means: try again. */
static inline bool vsum_made_room(cudaError_t error, const vsum_memory *memory) {
  if (error != cudaErrorMemoryAllocation || !memory->make_room) return false;
  memory->make_room();
  return true;
}
