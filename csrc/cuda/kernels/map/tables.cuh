// Fills in a separable map's tables, with a thread for each target. The grid's y is the axis.
#pragma once

#include "core/map.h"
#include "cuda/kernels/order.cuh"
#include "cuda/params/block.h"

namespace vsum::map {

__global__ void __launch_bounds__(kWarp) tables_kernel(const __grid_constant__ vsum_map_job job) {
  const vsum_band &band = job.bands[blockIdx.y];
  const unsigned target = blockIdx.x * kWarp + threadIdx.x;
  let_next_kernel_start();
  if (target < static_cast<unsigned>(band.targets)) vsum_fill_in(&band, target);
}

}  // namespace vsum::map
