// Fills in a separable map's tables, with a thread for each target. The grid's y is the axis.
#pragma once

#include "cuda/kernels/order.cuh"
#include "cuda/params/block.h"
#include "cuda/params/map.h"

namespace vsum::map {

__global__ void __launch_bounds__(kWarp)
    tables_kernel(const __grid_constant__ vsum_map_job job,
                  const __grid_constant__ vsum_map_items items) {
  const vsum_band &band = job.bands[blockIdx.y];
  const unsigned target = blockIdx.x * kWarp + threadIdx.x;
  let_next_kernel_start();
  if (target >= static_cast<unsigned>(band.targets)) return;
  vsum_fill_in(&band, target);
  const vsum_span span = band.spans[target];
  for (int i = 0; !blockIdx.y && i < min(span.count, items.layers); ++i)
    items.layered[int64_t{i} * band.targets + target] = band.taps[span.first + i];
}

}  // namespace vsum::map
