// The plainest source: elements side by side.
#pragma once

#include "cuda/batch.cuh"

namespace vsum {

// A head up to the first cache line's edge, a body of whole vectors, and a tail.
template <class Type, int kLoads>
struct Dense {
  using Loaded = Batch<Type, kLoads>;
  using Element = typename Type::Element;
  static constexpr unsigned kLineBytes = 128;
  static_assert(kLineBytes / sizeof(Element) + Loaded::kPerVector <= kThreads,
                "a thread for each element of the head and the tail");

  const uint4 *body;
  unsigned full_tiles;    // of the body
  unsigned last_vectors;  // in the tile after them
  unsigned head, tail;

  __host__ __device__ __forceinline__ Dense(const void *data, uint64_t count) {
    const unsigned gap = (0 - reinterpret_cast<uintptr_t>(data)) % kLineBytes / sizeof(Element);
    head = gap < count ? gap : static_cast<unsigned>(count);
    tail = (count - head) % Loaded::kPerVector;
    const uint64_t vectors = (count - head) / Loaded::kPerVector;
    body = reinterpret_cast<const uint4 *>(static_cast<const Element *>(data) + head);
    full_tiles = static_cast<unsigned>(vectors / Loaded::kTileVectors);
    last_vectors = vectors % Loaded::kTileVectors;
  }

  unsigned tiles() const {
    return full_tiles + (last_vectors || tail || !full_tiles);
  }

  // The first tile takes the head, and the tile after the full ones takes the tail.
  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const uint4 *start = body + uint64_t{tile} * Loaded::kTileVectors;
    const uint4 *mine = start + threadIdx.x;
    Loaded batch = {};
    if (tile < full_tiles) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) batch.vectors[i] = load_once(mine + i * kThreads);
      if (tile != 0) return batch;
    } else {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        if (threadIdx.x + i * kThreads < last_vectors)
          batch.vectors[i] = load_once(mine + i * kThreads);
      }
    }
    const unsigned from_end = kThreads - 1 - threadIdx.x;
    const bool in_head = tile == 0 && threadIdx.x < head;
    const Element *loose = in_head
                               ? reinterpret_cast<const Element *>(body) - 1 - threadIdx.x
                               : reinterpret_cast<const Element *>(start + last_vectors) + from_end;
    if (in_head || (tile == full_tiles && from_end < tail)) batch.loose = __ldcs(loose);
    return batch;
  }
};

}  // namespace vsum
