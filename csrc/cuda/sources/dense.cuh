// The plainest source: elements side by side.
#pragma once

#include "cuda/sources/batch.cuh"

namespace vsum {

// A *head* up to the first cache line's edge, a *body* of whole vectors, and a *tail*.
//
// 5,001 floats that start 8 bytes into a line have a head of 30, 1,242 vectors and a tail of 3.
// With 2 loads, a tile is 512 vectors, and thread 7 takes vectors 7 and 263 of each. Threads 0 to
// 29 also take the head with tile 0, and threads 253 to 255 the tail with tile 2.
template <class Type, int kLoads, bool kEvictFirst = true>
struct Dense {
  using Loaded = Batch<Type, kLoads>;
  using Element = typename Type::Element;
  static constexpr unsigned kLineBytes = 128;
  static_assert(kLineBytes / sizeof(Element) + Loaded::kPerVector <= kThreads,
                "a thread for each element of the head and the tail");

  const uint4 *body;
  unsigned full_tiles;  // of the body
  int last_vectors;     // in the tile after them
  int head, tail;

  __host__ __device__ __forceinline__ Dense(const void *data, uint64_t count) {
    const unsigned gap = (0 - reinterpret_cast<uintptr_t>(data)) % kLineBytes / sizeof(Element);
    head = static_cast<int>(gap < count ? gap : count);
    tail = static_cast<int>((count - head) % Loaded::kPerVector);
    const uint64_t vectors = (count - head) / Loaded::kPerVector;
    body = reinterpret_cast<const uint4 *>(static_cast<const Element *>(data) + head);
    full_tiles = static_cast<unsigned>(vectors / Loaded::kTileVectors);
    last_vectors = static_cast<int>(vectors % Loaded::kTileVectors);
  }

  __host__ __device__ unsigned tiles() const {
    return full_tiles + (last_vectors || tail || !full_tiles);
  }

  // The first tile takes the head, and the tile after the full ones takes the tail.
  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const uint4 *start = body + uint64_t{tile} * Loaded::kTileVectors;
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
