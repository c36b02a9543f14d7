// The gradient of a sampling's grid, with a thread for each point.
#pragma once

#include "core/grid.h"
#include "cuda/kernels/order.cuh"
#include "cuda/params/block.h"

namespace vsum {

template <vsum_dtype kDtype, int kAxes, int kMode>
__global__ void __launch_bounds__(kThreads)
    grid_gradient_kernel(const __grid_constant__ vsum_grid_gradient job) {
  const int64_t samples = job.grid.samples;
  wait_for_last_kernel();
#pragma unroll 1
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < job.grid.members * samples;
       i += int64_t{gridDim.x} * kThreads)
    vsum_write_grid_gradient(&job, {kDtype, kAxes, kMode}, i / samples, i % samples);
}

}  // namespace vsum
