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
  const unsigned slot = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int count = slot < job.outputs ? arguments.tiles.splits : 0;
  const vsum_position output = locate_slot(&job, count ? slot : 0);
  let_next_kernel_start();
  wait_for_last_kernel();
  const int member = static_cast<int>(threadIdx.x % kTeam);
  const vsum_interval sum = join_lanes<kTeam>(add_splits(arguments, slot, member, count, kTeam));
  if (!count || member) return;
  if (finish<OutType>(job, sum, bias_at<OutType>(job, output.bias), out_at<OutType>(job, output)))
    return;
  const unsigned doubt = atomicAdd(splits.doubt_count, 1U);
  splits.doubts[doubt] = slot;
  splits.arrivals[doubt] = 0;
  if (arguments.redone) atomicAdd(arguments.redone, 1ULL);
}

}  // namespace vsum::product
