// Gives each term of some bags its bag's number, and counts them. A few lanes share each bag.
#pragma once

#include "cuda/kernels/scatter/maps.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

template <class Index>
__global__ void __launch_bounds__(kThreads) bags_kernel(const __grid_constant__ vsum_bags own) {
  constexpr int64_t kBags = kThreads / kLanesOfBag;
  const unsigned lane = threadIdx.x % kLanesOfBag;
  const auto *indices = reinterpret_cast<const Index *>(own.indices),
             *starts = reinterpret_cast<const Index *>(own.starts);
  const auto start_of = [&](int64_t bag) -> int64_t {
    return bag < own.count ? starts[bag] : own.terms;
  };
#pragma unroll 1
  for (int64_t first = blockIdx.x * kBags; first < own.size_count; first += gridDim.x * kBags) {
    const int64_t bag = first + threadIdx.x / kLanesOfBag;
    const int64_t begin = bag ? start_of(bag) : 0, end = start_of(bag + 1);
    const bool fits = begin >= 0 && begin <= end && end <= own.terms;
    if (!fits) scatter::fail_on_bad_index();
    unsigned long long size = 0;
    for (int64_t e = begin + lane; fits && e < end; e += kLanesOfBag) {
      const bool counts = own.padding < 0 || indices[e] != own.padding;
      reinterpret_cast<Index *>(own.bags)[e] = static_cast<Index>(bag);
      if (own.targets) reinterpret_cast<Index *>(own.targets)[e] = counts ? bag : -1;
      size += counts;
    }
#pragma unroll
    for (int gap = 1; gap < kLanesOfBag; gap *= 2) size += __shfl_xor_sync(kAllLanes, size, gap);
    if (!lane && bag < own.size_count)
      reinterpret_cast<Index *>(own.sizes)[bag] = own.averages ? size : 0;
  }
}

}  // namespace vsum::fused
