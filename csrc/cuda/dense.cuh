// How the kernel sees its input, and the plainest such view: elements side by side.
//
// A source cuts the input into tiles, and load(tile) returns the calling thread's batch of one.
// Whatever lies outside the input reads as +0.0.
#pragma once

#include "cuda/ptx.cuh"

namespace vsum {

// A block's bins then take 32 KiB, which every card grants without an opt-in.
constexpr int kThreads = 256;

// An input type: how a 32-bit word holds its elements, each of which fp32 can represent.
struct F32 {
  using Element = uint32_t;
  static constexpr int kPrecision = 24;
  static __device__ __forceinline__ float unpack(uint32_t word, int) {
    return __uint_as_float(word);
  }
};

template <class InputType, int kLoads>
struct Batch {
  using Type = InputType;
  static constexpr int kVectors = kLoads;
  static constexpr int kPerWord = 4 / sizeof(typename Type::Element);
  static constexpr int kPerVector = 4 * kPerWord;
  static constexpr int kValues = kLoads * kPerVector;
  static constexpr int kTileVectors = kThreads * kLoads;

  uint4 vectors[kLoads];
  uint32_t loose;  // one more element, from an end too short for a vector

  __device__ __forceinline__ float value(int i) const {
    const uint4 v = vectors[i / kPerVector];
    const uint32_t words[] = {v.x, v.y, v.z, v.w};
    return Type::unpack(words[i / kPerWord % 4], i % kPerWord);
  }
};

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
