// How the first pass tells the exact pass which outputs to redo, in no memory of their own.
//
// An output in doubt is set to all ones, a NaN that no result is. The first few are also listed,
// since finding one among millions would take longer than the whole first pass. A lone output is
// not marked, because it may be an element of the input.
#pragma once

#include "core/finish.h"
#include "cuda/kernels/groups/groups.cuh"

namespace vsum {

__device__ __forceinline__ void put_in_doubt(const Groups &groups, uint64_t output) {
  if (groups.outputs() > 1) vsum_store_bits(~uint64_t{0}, groups.out_at(output), groups.out_size);
  // A stale count, from L1, only costs an atomic addition.
  if (__ldca(&groups.workspace->doubts) <= kListedDoubts) {
    const uint64_t i = atomicAdd(&groups.workspace->doubts, 1);
    if (i < kListedDoubts) groups.workspace->doubtful[i] = output;
  }
#pragma unroll 1
  for (int w = 0; groups.joined && w < groups.words; ++w) groups.joined_total(output)[w] = 0;
}

__device__ __forceinline__ bool is_marked(const Groups &groups, uint64_t output) {
  return groups.outputs() == 1 || load_any<false>(groups.out_at(output), groups.out_size) ==
                                      ~uint64_t{0} >> (64 - 8 * groups.out_size);
}

// Every block of the redo calls this last, if there were doubts.
__device__ __forceinline__ void forget_doubts(vsum_workspace *workspace) {
  static_assert(kListedDoubts <= int{kThreads}, "a thread for each");
  if (!arrives_last(&workspace->redo_arrivals, gridDim.x * gridDim.y)) return;
  if (threadIdx.x < kListedDoubts) workspace->doubtful[threadIdx.x] = 0;
  if (threadIdx.x == 0) workspace->doubts = 0;
}

}  // namespace vsum
