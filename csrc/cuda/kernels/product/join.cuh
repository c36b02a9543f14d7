// Joins the splits of a product's outputs, and lists those in doubt.
#pragma once

#include "cuda/kernels/product/redo.cuh"

namespace vsum::product {

// A team of neighbouring lanes shares an output's splits.
template <class OutType, int kTeam>
__global__ void __launch_bounds__(kThreads)
    join_kernel(const __grid_constant__ vsum_product_arguments arguments) {
  const vsum_product_job &job = arguments.job;
  const vsum_product_splits &splits = arguments.splits;
  const unsigned number = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int count = number < job.outputs ? arguments.tiles.splits : 0;
  const vsum_position output = vsum_locate_output(&job, count ? number : 0);
  let_next_kernel_start();
  wait_for_last_kernel();
  vsum_interval sum = {};
#pragma unroll 4
  for (int split = static_cast<int>(threadIdx.x % kTeam); split < count; split += kTeam) {
    const uint4 ends =
        __ldcg(reinterpret_cast<const uint4 *>(splits.sums + split * job.outputs + number));
    vsum_interval_add(&sum, F64::unpack(ends, 0), F64::unpack(ends, 1));
  }
#pragma unroll
  for (int gap = 1; gap < kTeam; gap *= 2) {
    vsum_interval_add(&sum, __shfl_xor_sync(kAllLanes, sum.low, gap),
                      __shfl_xor_sync(kAllLanes, sum.high, gap));
  }
  if (!count || threadIdx.x % kTeam) return;
  if (finish<OutType>(job, sum, bias_at<OutType>(job, output.bias), out_at<OutType>(job, output)))
    return;
  const unsigned doubt = atomicAdd(splits.doubt_count, 1U);
  splits.doubts[doubt] = number;
  splits.arrivals[doubt] = 0;
  if (arguments.redone) atomicAdd(arguments.redone, 1ULL);
}

}  // namespace vsum::product
