// A source for any layout, which loads elements one by one.
#pragma once

#include "cuda/kernels/sources/batch.cuh"
#include "cuda/kernels/sources/walk.cuh"
#include "cuda/params/whole.h"

namespace vsum {

// A type with each element in a word of its own. Packing them would have to wait for the loads.
template <class Type>
struct Unpacked : Type {
  static constexpr int kPerVector = 4;
  static __device__ __forceinline__ float unpack(uint4 vector, int i) {
    return unpack_one<Type>(word_of(vector, i));
  }
  static __device__ __forceinline__ uint32_t key(uint4 vector, int i) {
    return Type::key(make_uint4(word_of(vector, i), 0, 0, 0), 0);
  }
};

template <class Type>
struct Gathered : vsum_gathered {
  using Loaded = Batch<Unpacked<Type>, kWalkedLoads>;
  using Element = typename Type::Element;

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    Loaded batch = {};
    uint64_t slot = uint64_t{tile} * slots_per_batch * kThreads + threadIdx.x;
    const Element *const first = static_cast<const Element *>(data), *next = first;
    int room = 0;
#pragma unroll
    for (int v = 0; v < Loaded::kVectors; ++v) {
      if (v < slots_per_batch) {
        const vsum_offsets at = locate<kFoldedArrays<1>>(walk, axes, slot);
        next = first + at.of[VSUM_X];
        room = slot < walk.slots ? room_at(walk, at) : 0;
        slot += kThreads;
      }
      uint32_t words[4] = {};
#pragma unroll
      for (int i = 0; i < 4; ++i, next += walk.step.of[VSUM_X]) {
        if (has_element(walk, room, i)) words[i] = __ldcs(next);
      }
      room -= 4 * static_cast<int>(walk.step.of[kInFold]);
      batch.vectors[v] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    return batch;
  }
};

}  // namespace vsum
