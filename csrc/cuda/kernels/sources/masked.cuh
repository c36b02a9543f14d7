// A source for long runs of 16-bit elements that lie side by side, at any alignment. It loads the
// aligned vectors that cover each run, and masks out what is not the run's.
#pragma once

#include "cuda/kernels/sources/batch.cuh"
#include "cuda/kernels/sources/walk.cuh"
#include "cuda/params/whole.h"

namespace vsum {

template <class Type>
struct MaskedBatch : Batch<Type, kWalkedLoads> {
  using Whole = Batch<Type, kWalkedLoads>;
  uint32_t unwanted;  // bit 8 v + i is set to drop element i of vector v

  __device__ __forceinline__ Whole arrived() const {
    Whole batch = {};
#pragma unroll
    for (int v = 0; v < Whole::kVectors; ++v) batch.vectors[v] = this->vectors[v];
    if (!unwanted) return batch;
#pragma unroll
    for (int v = 0; v < Whole::kVectors; ++v) {
      uint32_t words[4];
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        words[w] = word_of(batch.vectors[v], w);
        if (unwanted >> (8 * v + 2 * w) & 1) words[w] &= 0xffff0000;
        if (unwanted >> (8 * v + 2 * w) & 2) words[w] &= 0x0000ffff;
      }
      batch.vectors[v] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    return batch;
  }
};

// A run of 31 elements from offset 3 takes the 5 vectors at offsets 0 to 32, and drops elements 0
// to 2 and 34 to 39.
template <class Type>
struct Masked : vsum_masked {
  using Loaded = MaskedBatch<Type>;
  using Element = typename Type::Element;
  static constexpr int kPerVector = Type::kPerVector;
  static_assert(kPerVector == 8);
  static constexpr unsigned kWholeVector = (1 << kPerVector) - 1;

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    Loaded batch = {};
    const uint64_t slot = uint64_t{tile} * kThreads + threadIdx.x;
    const vsum_offsets at = locate<kFoldedArrays<2>>(walk, axes, slot);
    const int room = slot < walk.slots ? room_at(walk, at) : 0;
    int64_t run = begin + at.of[VSUM_X], along = at.of[VSUM_Y];
#pragma unroll
    for (int v = 0; v < Loaded::kVectors;
         ++v, run += walk.step.of[VSUM_X], along += walk.step.of[VSUM_Y]) {
      const int64_t vector = (run & -kPerVector) + along, left = run + length - vector;
      if (!has_element(walk, room, v) || left <= 0) continue;
      unsigned wanted = along ? ~0U : ~0U << static_cast<unsigned>(run) % kPerVector;
      if (left < kPerVector) wanted &= ~(~0U << left);
      batch.unwanted |= (~wanted & kWholeVector) << 8 * v;
      const Element *const first = static_cast<const Element *>(aligned) + vector;
      batch.vectors[v] = __builtin_expect(vector >= begin && vector + kPerVector <= end, 1)
                             ? load_once(reinterpret_cast<const uint4 *>(first))
                             : load_at_an_end(first, wanted);
    }
    return batch;
  }

 private:
  // Shifts the wanted elements in from the top, one by one.
  static __device__ __forceinline__ uint4 load_at_an_end(const Element *first, unsigned wanted) {
    constexpr int kBits = 8 * sizeof(Element);
    uint4 v = {};
#pragma unroll 1
    for (int i = 0; i < kPerVector; ++i) {
      const uint32_t element = wanted >> i & 1 ? first[i] : 0;
      v = make_uint4(__funnelshift_rc(v.x, v.y, kBits), __funnelshift_rc(v.y, v.z, kBits),
                     __funnelshift_rc(v.z, v.w, kBits), __funnelshift_rc(v.w, element, kBits));
    }
    return v;
  }
};

}  // namespace vsum
