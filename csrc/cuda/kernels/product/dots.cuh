// A product as one dot for each output, which a warp takes.
#pragma once

#include "cuda/kernels/product/redo.cuh"

namespace vsum::product {

template <class Type, class OutType>
__global__ void __launch_bounds__(kThreads, 3)
    dots_kernel(const __grid_constant__ vsum_product_job job) {
  for (int64_t number = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarp; number < job.outputs;
       number += int64_t{gridDim.x} * kWarps) {
    redo_whole<Type, OutType>(job, vsum_locate_output(&job, number));
  }
}

}  // namespace vsum::product
