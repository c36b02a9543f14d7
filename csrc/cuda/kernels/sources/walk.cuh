// Follows a walk, which params/walk.h explains.
#pragma once

#include "cuda/params/walk.h"

namespace vsum {

// The arrays of a walk with this many operands: a bit for each.
template <int kOperands>
constexpr unsigned kInputArrays = (1 << kOperands) - 1;
template <int kOperands>
constexpr unsigned kFoldedArrays = kInputArrays<kOperands> | 1 << kInFold;

// Unsigned, since the partial sums may wrap.
template <unsigned kArrays>
__device__ __forceinline__ void advance(vsum_offsets &at, uint64_t q, const vsum_offsets &weights) {
#pragma unroll
  for (int a = 0; a < VSUM_ARRAYS; ++a) {
    if (kArrays >> a & 1) at.of[a] = static_cast<int64_t>(at.of[a] + q * weights.of[a]);
  }
}

// The offsets of a slot's first element, for kArrays, which has a bit for each array wanted.
template <unsigned kArrays>
__device__ __forceinline__ vsum_offsets locate(const vsum_walk &walk, const vsum_axes &axes,
                                               uint64_t slot) {
  vsum_offsets at = {};
  advance<kArrays>(at, slot, walk.strides);
  if (walk.first_axis == walk.end_axis) return at;
  if (__builtin_expect(walk.slots > uint64_t{1} << 31, 0)) {
#pragma unroll 1
    for (int i = walk.first_axis; i < walk.end_axis; ++i) {
      slot = __umul64hi(slot, axes.axes[i].reciprocal) >> axes.axes[i].shift;
      advance<kArrays>(at, slot, axes.axes[i].weights);
    }
  } else {
    auto q = static_cast<uint32_t>(slot);
#pragma unroll 1
    for (int i = walk.first_axis; i < walk.end_axis; ++i) {
      q = __umulhi(q, axes.axes[i].reciprocal32) >> axes.axes[i].shift;
      advance<kArrays>(at, q, axes.axes[i].weights);
    }
  }
  return at;
}

// How far the folded dimension goes on from the slot at these offsets, at most a chunk's size.
__device__ __forceinline__ int room_at(const vsum_walk &walk, const vsum_offsets &at) {
  const int64_t room = walk.folded_size - at.of[kInFold];
  return room < walk.chunk_size ? static_cast<int>(room) : walk.chunk_size;
}

// Whether a slot with that much room has an element i.
__device__ __forceinline__ bool has_element(const vsum_walk &walk, int room, int i) {
  return i * static_cast<int>(walk.step.of[kInFold]) < room;
}

// How many elements a slot with that much room has. A part is at most 288 wide and a chunk has at
// most 16, so the reciprocal gives the exact quotient.
__device__ __forceinline__ int steps_in(const vsum_walk &walk, int room) {
  if (room <= 0) return 0;
  return static_cast<int>(uint64_t{static_cast<uint32_t>(room - 1)} * walk.per_width >> 31) + 1;
}

}  // namespace vsum
