#pragma once

#include <cuda_runtime_api.h>

#include "vsum.h"

static inline vsum_status vsum_status_of(cudaError_t error) {
  return error ? VSUM_ERROR_CUDA + (vsum_status)error : VSUM_OK;
}
