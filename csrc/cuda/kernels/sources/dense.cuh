// The plainest source: elements side by side.
#pragma once

#include "cuda/kernels/sources/batch.cuh"
#include "cuda/params/dense.h"

namespace vsum {

template <class Type, int kLoads, bool kEvictFirst = true>
struct Dense : vsum_dense {
  using Loaded = Batch<Type, kLoads>;
  using Element = typename Type::Element;

  static __host__ __device__ __forceinline__ Dense of(const void *data, uint64_t count) {
    return {vsum_dense_of(data, count, sizeof(Element), kLoads)};
  }

  // The first tile takes the head, and the tile after the full ones takes the tail.
  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const uint4 *start = static_cast<const uint4 *>(body) + uint64_t{tile} * Loaded::kTileVectors;
    const int thread = static_cast<int>(threadIdx.x);
    const uint4 *mine = start + thread;
    Loaded batch = {};
    if (__builtin_expect(tile < full_tiles, 1)) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        batch.vectors[i] = load_once<kEvictFirst>(mine + i * kThreads);
      if (__builtin_expect(tile != 0, 1)) return batch;
    } else {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        if (thread + i * kThreads < last_vectors)
          batch.vectors[i] = load_once<kEvictFirst>(mine + i * kThreads);
      }
    }
    const int from_end = kThreads - 1 - thread;
    const bool in_head = (tile == 0) & (thread < head);  // && would branch, which is slower
    const bool in_tail = (tile == full_tiles) & (from_end < tail);
    const int at = in_head ? -1 - thread : last_vectors * Loaded::kPerVector + from_end;
    if (in_head | in_tail) batch.loose = __ldcs(reinterpret_cast<const Element *>(start) + at);
    return batch;
  }
};

}  // namespace vsum
