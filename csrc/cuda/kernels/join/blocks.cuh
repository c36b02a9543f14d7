// How many blocks share an SM, and how blocks find out which of them is last.
#pragma once

#include "cuda/kernels/order.cuh"
#include "cuda/params/workspace.h"

namespace vsum {

// For a kernel's launch bounds. An SM of sm_75 has only 1,024 threads.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr int kMostThreadsPerSm = 1024;
#else
constexpr int kMostThreadsPerSm = 1536;
#endif
template <int kBlocks>
constexpr int kBlocksThatFit =
    kBlocks * kThreads < kMostThreadsPerSm ? kBlocks : kMostThreadsPerSm / kThreads;

// Every thread of `blocks` blocks calls this. It returns true in the last block to arrive, which
// then sees what the others wrote before they called it. It leaves the count zero.
__device__ __forceinline__ bool arrives_last(unsigned *arrivals, unsigned blocks) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x == 0 && count_in_order(arrivals, blocks - 1) == blocks - 1);
}

}  // namespace vsum
