// Fills in a separable map's tables, with a thread for each target. The grid's y is the axis.
#pragma once

#include "cuda/kernels/order.cuh"
#include "cuda/params/block.h"
#include "cuda/params/map.h"

namespace vsum::map {

__global__ void __launch_bounds__(kThreads)
    tables_kernel(const __grid_constant__ vsum_map_job job,
                  const __grid_constant__ vsum_map_items items) {
  const unsigned place = blockIdx.x * kThreads + threadIdx.x;
  let_next_kernel_start();
  if (place >= items.targets[blockIdx.y].size) return;
  const int64_t target = job.first.targets[blockIdx.y] + place,
                first_tap = items.first_taps[blockIdx.y];
  vsum_band band = job.bands[blockIdx.y];
  band.spans -= job.first.targets[blockIdx.y];
  band.taps -= first_tap;
  vsum_fill_in(&band, target, vsum_even_guess(&band, target));
  const vsum_span span = band.spans[target];
  band.spans[target].first = span.first - first_tap;
  for (int i = 0; !blockIdx.y && i < min(span.count, items.layers); ++i)
    items.layered[int64_t{i} * band.targets + target] = band.taps[span.first + i];
}

}  // namespace vsum::map
